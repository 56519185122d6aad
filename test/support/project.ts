import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { makeFolder, readLines, repository, write } from "./folders";
import { startModel } from "./model-server";

export interface ProjectOptions {
  /** Names of counting workers, each with the tools `read`, `write` and `purge`. */
  workers?: string[];
  /** Adds the example's `orders` and `mail`, or the one that is named. */
  desk?: boolean | "orders" | "mail";
  /** Adds `lab`, which has an image, a resource, a prompt and a write that never answers. */
  lab?: boolean;
  /** The rest of the workspace's configuration. Its `workers` add to those above. */
  config?: Record<string, any>;
  userConfig?: object;
  /** The workers' folder, if it is shared with another project. */
  data?: string;
  model?: Parameters<typeof startModel>[0];
}

export type Project = Awaited<ReturnType<typeof makeProject>>;

/** A workspace, a home and a scripted model of a test's own. Any request that the model refuses fails the test. */
export async function makeProject(options: ProjectOptions = {}) {
  const folder = makeFolder();
  const [root, home] = [join(folder, "project"), join(folder, "home")];
  const { data = join(folder, "data") } = options;
  for (const each of [root, home, data]) mkdirSync(each, { recursive: true });
  const model = await startModel(options.model);
  onTestFinished(async () => {
    await model.close();
    expect(model.refusals.map(({ message }) => message)).toEqual([]);
  });

  const countingWorker = (name: string, ...extraProperties: string[]) => ({
    command: process.execPath,
    args: [join(repository, "test/support/counting-worker.mjs"), name, data, ...extraProperties],
  });
  // These are the bundles that bundle-workers.ts makes.
  const deskWorker = (name: string) => ({
    command: process.execPath,
    args: [join(repository, `.cache/workers/${name}.mjs`)],
    env: { DESK_DATA: data },
  });
  const files = {
    config: join(root, ".holdfast/config.json"),
    userConfig: join(home, ".holdfast/config.json"),
  };

  function configure(config: Record<string, any> = {}) {
    const workers: Record<string, object> = {};
    for (const name of ["orders", "mail"])
      if (options.desk === true || options.desk === name) workers[name] = deskWorker(name);
    if (options.lab) workers.lab = deskWorker("lab-worker");
    for (const name of options.workers ?? []) workers[name] = countingWorker(name);
    for (const [name, entry] of Object.entries<object>(config.workers ?? {}))
      workers[name] = { ...workers[name], ...entry };
    write(files.config, { ...config, workers });
  }
  configure(options.config);
  if (options.userConfig) write(files.userConfig, options.userConfig);

  const log = () => readLines(join(data, "calls.jsonl"));
  const arrivals = () => log().filter(({ event }) => event === "arrived");
  const states = join(home, ".holdfast/workspaces");
  return {
    root,
    home,
    data,
    files,
    model,
    /** Built from nothing, so the product never sees this machine's own settings. */
    env: {
      PATH: process.env.PATH,
      HOME: home,
      USERPROFILE: home,
      HOLDFAST_HOME: join(home, ".holdfast"),
      ANTHROPIC_API_KEY: model.key,
      ANTHROPIC_BASE_URL: model.url,
    } as NodeJS.ProcessEnv,
    configure,
    countingWorker,
    /** What the counting workers logged. */
    log,
    arrivals,
    arrivedIds: () => arrivals().map(({ args }) => args.id),
    /** Ends the calls that wait `until` this name. */
    release: (name: string) => write(join(data, name), ""),
    refunds: () => readLines(join(data, "refunds.jsonl")),
    /** A path in the workspace's state folder, once that exists. */
    state: (...path: string[]) => join(states, readdirSync(states)[0]!, ...path),
  };
}
