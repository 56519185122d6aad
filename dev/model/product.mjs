// Runs the built command line against a real server, in a copy of the example.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { root } from "../paths.mjs";
import { folder } from "./install.mjs";

const runLimitMs = 20 * 60_000;
/** Inside the checkout, where the example's workers find their packages. */
const ownFolder = join(folder, `run-${process.pid}`);
const dist = join(ownFolder, "dist");
const onTerminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

/** Copies the build, so that another one in the meantime cannot change what is being measured. */
export function takeBuild() {
  process.on("exit", () => rmSync(ownFolder, { recursive: true, force: true }));
  cpSync(join(root, "dist"), dist, { recursive: true });
}

/** Lends `use` a workspace and a home of its own. `config` is the user's. */
export async function inWorkspace({ server, provider, config, isExample }, use) {
  const scratch = mkdtempSync(join(ownFolder, "case-"));
  const [project, home] = ["project", "home"].map((name) => join(scratch, name));
  for (const each of [join(project, ".holdfast"), home]) mkdirSync(each, { recursive: true });
  if (isExample) {
    const isSource = (path) => path !== join(root, "example", "data");
    cpSync(join(root, "example"), project, { recursive: true, filter: isSource });
  }
  writeFileSync(join(home, "config.json"), JSON.stringify(config));
  const env = { PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, HOME: home, HOLDFAST_HOME: home };
  const address = provider === "openai" ? `${server.url}/v1` : server.url;
  const modelFlags = ["--provider", provider, "--model", server.model, "--base-url", address];
  let runs = 0;

  /** With `answer`, the command runs on a terminal, and each question gets the line that it returns. */
  async function holdfast(args, answer) {
    const output = join(scratch, `${runs++}.jsonl`);
    const command = ["sh", "-c", 'exec "$@" > "$0"', output, process.execPath, join(dist, "cli.js"), ...args];
    const [file, ...rest] = [...(answer ? ["python3", "-c", onTerminal] : []), ...command, "--json"];
    const child = spawn(file, rest, { cwd: project, env, timeout: runLimitMs });
    let shown = "";
    let answered = 0;
    const show = (text) => {
      shown += text;
      // oxlint-disable-next-line no-control-regex
      const questions = shown.match(/y: approve[^\n]*\n(?:\x1B\[\w+)*> /g)?.length ?? 0;
      for (; answered < questions; answered++) child.stdin.write(`${answer(answered)}\n`);
    };
    for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", show);
    const [status] = await once(child, "close");
    return { status, shown, lines: readLines(output) };
  }

  try {
    return await use({
      write(path, text) {
        mkdirSync(dirname(join(project, path)), { recursive: true });
        writeFileSync(join(project, path), text);
      },
      run: (prompt, flags, answer) => holdfast(["run", prompt, "--trust", ...modelFlags, ...flags], answer),
      script: (name, input, flags) =>
        holdfast(["script", name, JSON.stringify(input), ...modelFlags, ...flags]),
      ledger: async () => (await holdfast(["ledger"])).lines,
      records: (name) => readLines(join(project, "data", `${name}.jsonl`)),
    });
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

function readLines(file) {
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n") : [];
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

export function ofType(events, type) {
  return events.filter((event) => event.type === type);
}
