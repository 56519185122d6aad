// Times search_files in the built command line against bare ripgrep, on 50,000 files.
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { rgPath } from "@vscode/ripgrep";
import { root } from "../paths.mjs";

const folders = 500;
const filesPerFolder = 100;
const rounds = 9;
const needle = "needle_[0-9]+";
const run = promisify(execFile);

function fill(workspace) {
  const source = "export function handle(request, response) { return response.end(request.url); }\n".repeat(
    40,
  );
  for (let folder = 0; folder < folders; folder++) {
    mkdirSync(join(workspace, `part${folder}`), { recursive: true });
    for (let file = 0; file < filesPerFolder; file++) {
      const extra = file === 0 && folder % 10 === 0 ? `// needle_${folder}\n` : "";
      writeFileSync(join(workspace, `part${folder}`, `file${file}.js`), source + extra);
    }
  }
}

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export default async function measureSearch() {
  const base = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-bench-")));
  const [large, empty] = [join(base, "large"), join(base, "empty")];
  const env = { HOME: base, HOLDFAST_HOME: join(base, "state") };
  const holdfast = (cwd, ...args) =>
    run(process.execPath, [join(root, "dist/cli.js"), ...args], { cwd, env });

  /** From the call being asked to its result, so the gate counts and Node's own start does not. */
  async function search() {
    const { stdout } = await holdfast(
      large,
      "call",
      "search_files",
      JSON.stringify({ pattern: needle }),
      "--json",
    );
    const events = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    const [asked, ended] = ["call-asked", "call-ended"].map((type) =>
      events.find((event) => event.type === type),
    );
    const found = ended.result.content[0].text.split("\n").length;
    if (found !== folders / 10) throw new Error(`The search found ${found} lines.`);
    return ended.at - asked.at;
  }

  try {
    fill(large);
    mkdirSync(empty);
    const times = { bare: [], ours: [], large: [], empty: [] };
    const start = (cwd) => timed(() => holdfast(cwd, "call", "todo", '{"action":"list"}'));
    for (let round = 0; round < rounds; round++) {
      times.bare.push(await timed(() => run(rgPath, ["--line-number", needle, "."], { cwd: large, env })));
      times.ours.push(await search());
      times.large.push(await start(large));
      times.empty.push(await start(empty));
    }
    const compare = (a, b) => {
      const [first, second] = [median(a), median(b)];
      return `${(first / second).toFixed(2)}× (${Math.round(first)} ms against ${Math.round(second)} ms)`;
    };
    return [
      {
        measure: "Search of 50,000 files, against bare ripgrep",
        value: compare(times.ours, times.bare),
        target: "under 1.5×",
      },
      {
        measure: "Start-up in 50,000 files, against an empty folder",
        value: compare(times.large, times.empty),
        target: "about 1×",
      },
    ];
  } finally {
    rmSync(base, { recursive: true, force: true });
  }
}
