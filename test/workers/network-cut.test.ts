import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { expect, it, onTestFinished } from "vitest";
import { cliArgs, launch } from "../support/cli";
import { makeProject } from "../support/project";
import { until } from "../support/workspace";
import { bundle, scripted, tool } from "./support";

const isLinuxRoot = process.platform === "linux" && process.getuid?.() === 0;
const ip = (line: string) => execFileSync("ip", line.split(" "));

/** Two new namespaces joined by one cable. Neither can reach anything else, and the machine's own network is untouched. */
function makeNetwork() {
  const [near, far] = [`holdfast-${randomUUID()}`, `holdfast-${randomUUID()}`];
  for (const name of [near, far]) {
    ip(`netns add ${name}`);
    onTestFinished(() => void ip(`netns delete ${name}`));
  }
  ip(`-n ${near} link add cable type veth peer name cable netns ${far}`);
  for (const [at, name] of [near, far].entries()) {
    ip(`-n ${name} address add 192.0.2.${at + 1}/24 dev cable`);
    for (const device of ["lo", "cable"]) ip(`-n ${name} link set ${device} up`);
  }
  return { near, far, farAddress: "192.0.2.2", cut: () => ip(`-n ${far} link set cable down`) };
}

it.skipIf(!isLinuxRoot)(
  "gives unknown for a write whose network is cut, while other workers finish (Linux, as root)",
  { timeout: 60_000 },
  async () => {
    const { near, far, farAddress, cut } = makeNetwork();
    const project = await makeProject();
    const runIn = (namespace: string, ...args: string[]) =>
      launch(project, "ip", ["netns", "exec", namespace, process.execPath, ...args]);
    const addressOf = async ({ output }: ReturnType<typeof launch>) =>
      (await until(() => /^http\S+(?=\n)/.exec(output.stdout)))[0];
    const worker = runIn(far, await bundle("far-worker.ts"), farAddress);
    const model = runIn(near, await bundle("near-model.ts"), "far__write", "local__write");
    const url = await addressOf(worker);
    project.env.ANTHROPIC_BASE_URL = await addressOf(model);
    project.configure({
      workers: { far: { url, timeoutSeconds: 3 }, local: scripted({ tools: [tool("write")] }).entry },
    });

    const run = runIn(near, ...cliArgs, "run", "Go", "--trust", "--approve", "*", "--json");
    run.child.stdin.end();
    await until(() => worker.output.stdout.includes("arrived"));
    cut();
    worker.child.stdin.write("answer\n");
    const events = (await run).lines();
    const calls = events.filter(({ type }) => type === "call-asked");
    const endOf = (id: string) => events.find(({ type, call }) => type === "call-ended" && call === id);
    expect(calls.map(({ call }) => endOf(call).result.outcome)).toEqual(["unknown", "done"]);
    expect(events.at(-1)).toMatchObject({ type: "run-ended", status: "finished" });
    expect(worker.output.stdout).toBe(`${url}\narrived\nanswered\n`);
  },
);
