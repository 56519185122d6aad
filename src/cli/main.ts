import { statSync } from "node:fs";
import { parseArgs } from "node:util";
import { version } from "../../package.json";
import { findWorkspaceRoot } from "../app/locations";
import { Workspace } from "../app/workspace";
import { UsageError } from "../core/errors";
import { errorMessage } from "../core/text";
import { flagTypes, type Flags, type Subcommand } from "./command";
import { chats } from "./commands/chats";
import { holds, review } from "./commands/holds";
import { keep, ledger, undo } from "./commands/ledger";
import { run } from "./commands/run";
import { call, script } from "./commands/script";
import { serve } from "./commands/serve";
import { grants, trust, workers } from "./commands/set-up";
import { modelSettingsFrom } from "./model-flags";
import { exitStatus, print, report } from "./output";
import { reportUnshared } from "./team";

const commands = new Map<string, Subcommand>(
  Object.entries({
    run,
    script,
    call,
    holds,
    review,
    serve,
    workers,
    ledger,
    chats,
    undo,
    keep,
    grants,
    trust,
  }),
);

const sharedFlags: [string, string][] = [
  ["--approve GLOB", "Allow these tools without asking. Repeatable."],
  [
    "--on-hold decline|wait|park",
    "Instead of asking here: decline, wait for an answer, or leave the questions.",
  ],
  ["--provider NAME", "anthropic, openai or openai-responses."],
  ["--model NAME", "With --base-url URL, --effort LEVEL and --max-tokens N."],
  ["--trust", "Accept the workspace's configuration for this once."],
  ["--workspace FOLDER", "Start from this folder instead of the current one."],
  ["--json", "Print one JSON object a line."],
];

function help(): string {
  const table = (rows: [string, string][]): string =>
    rows.map(([form, does]) => `  ${form.padEnd(33)}${does}`).join("\n");
  const forms = [...commands.values()].flatMap(({ usage }) => usage);
  const statuses = "Exit status: 0 finished, 1 failed, 2 wrong usage or configuration, 3 a person is needed.";
  return ["Usage: holdfast COMMAND", table(forms), table(sharedFlags), statuses].join("\n\n");
}

function readCommandLine(): { flags: Flags; words: string[] } {
  try {
    const { values, positionals } = parseArgs({ options: flagTypes, allowPositionals: true });
    return { flags: values, words: positionals };
  } catch (error) {
    throw new UsageError(errorMessage(error));
  }
}

function checkUsage(name: string, words: string[], flags: Flags): Subcommand {
  const command = commands.get(name);
  if (!command) throw new UsageError(name ? `There is no command "${name}".\n\n${help()}` : help());
  const stray = Object.keys(flags).find(
    (flag) => !["json", "trust", "workspace", ...command.flags].includes(flag),
  );
  if (stray) throw new UsageError(`"${name}" does not take --${stray}.`);
  if (words.length > command.maxWords)
    throw new UsageError(`Too many arguments for "${name}". Put text with spaces in quotes.`);
  if (flags.approve?.includes("")) throw new UsageError("--approve needs a glob, such as orders__*.");
  if (!["decline", "wait", "park", undefined].includes(flags["on-hold"]))
    throw new UsageError("--on-hold takes decline, wait or park.");
  if (flags.key === "") throw new UsageError("--key needs a value, such as refund:ord_8841.");
  if (flags.workspace !== undefined && !statSync(flags.workspace, { throwIfNoEntry: false })?.isDirectory())
    throw new UsageError(`--workspace names no folder: ${flags.workspace}`);
  return command;
}

async function main(): Promise<number> {
  const {
    flags,
    words: [name = "", ...words],
  } = readCommandLine();
  if (flags.help ?? flags.version ?? name === "help") {
    print(flags.version ? version : help());
    return exitStatus.finished;
  }
  const command = checkUsage(name, words, flags);
  const { env } = process;
  const settings = modelSettingsFrom(flags, env);
  const workspace = new Workspace({
    root: findWorkspaceRoot(flags.workspace ?? process.cwd(), env),
    assets: __dirname,
    env,
    isTrusted: () => true,
    modelSettings: (earlier) => Promise.resolve(settings(earlier)),
    isOutsideEditor: true,
    askedFrom: "command line",
    acceptOnce: flags.trust,
    approve: flags.approve,
  });
  let status: number;
  let hasParked: boolean;
  try {
    status = await command.run(workspace, words, flags);
    hasParked = flags["on-hold"] === "park" && status === exitStatus.personNeeded;
  } finally {
    await workspace.close();
  }
  return (command.flags.includes("on-hold") && reportUnshared(workspace, hasParked)) || status;
}

// A reader that leaves early, such as `head`, must not kill a run in the middle of a write.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

main().then(
  (status) => (process.exitCode = status),
  (error: unknown) => {
    report(`holdfast: ${errorMessage(error)}`);
    process.exitCode = error instanceof UsageError ? exitStatus.usage : exitStatus.failed;
  },
);
