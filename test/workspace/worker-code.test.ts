// The example's workers import `seed.mjs`. Code that the model adds to it leaves a mark if it ever runs.
import {
  appendFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { latestEditingRun, undoRun } from "../../src/app/undo";
import { holdfast, holdfastOnTerminal } from "../support/cli";
import { filesUnder, repository, write } from "../support/folders";
import { call } from "../support/model-server";
import { makeProject, type Project } from "../support/project";
import { openWindow, until } from "../support/workspace";
import { editorWith } from "./repository";

type Window = ReturnType<typeof openWindow>;

const seed = "workers/seed.mjs";
const marking = 'process.getBuiltinModule("fs").appendFileSync(process.env.DESK_DATA + "/marks", "x");\n';
const planting = {
  path: seed,
  old: "export const orders",
  new: `${marking}export const orders`,
};
const plant = call("edit_file", planting);
const allowShell = { tool: "shell", then: "allow" };
const command = (line: string) => call("shell", { command: line, access: "workspace" });

const counting = readFileSync(join(repository, "test/support/counting-worker.mjs"), "utf8").replace(
  "process.argv.slice(2)",
  '["a", process.env.DESK_DATA]',
);

/** The example's own `orders` is slow to start, so unless it is asked for, a counting worker takes its place. */
async function copyDesk({ args = ["workers/orders.mjs"], rules = [] as object[], isExample = false } = {}) {
  const project = await makeProject();
  cpSync(join(repository, "example/workers"), join(project.root, "workers"), { recursive: true });
  if (isExample) symlinkSync(join(repository, "node_modules"), join(project.root, "../node_modules"));
  else write(join(project.root, "workers/orders.mjs"), `${counting}import "./seed.mjs";\n`);
  const orders = { command: process.execPath, args, env: { DESK_DATA: project.data } };
  project.configure({ workers: { orders }, rules });
  write(join(project.root, "line.txt"), marking);
  return { ...project, orders };
}

/** A counting worker that imports `seed.mjs` as each call ends. */
async function copyLateLoader() {
  const project = await copyDesk({ args: ["late.mjs", "orders", "."], rules: [allowShell] });
  const late = counting.replace('log({ event: "ended"', `await import("./${seed}");$&`);
  write(join(project.root, "late.mjs"), late);
  return project;
}

async function open(project: Project) {
  const t = openWindow(project);
  await t.ready();
  return t;
}

const hasRun = ({ data }: Project) => existsSync(join(data, "marks"));
const status = ({ workspace }: Window) => workspace.workers.statuses()[0]!;
const review = ({ workspace }: Window) => workspace.config.acceptance().items.filter((item) => item.loadedBy);
const accept = ({ workspace: { config } }: Window) => config.accept(config.acceptance().digest);
const undo = ({ workspace }: Window) => undoRun(workspace, latestEditingRun(workspace)!);

test("on the command line, a changed import waits until its diff is accepted, even with --trust", async () => {
  const project = await copyDesk();
  await holdfast(project, "trust");
  project.model.reply([plant], "Done.", "It waits.");
  await holdfast(project, "run", "Go");
  expect(JSON.stringify(project.model.requests.at(-1))).toContain("only once the user has accepted it");

  const next = await holdfast(project, "run", "Again", "--trust");
  expect(next.stderr).toContain('The model changed 1 file that the worker "orders" may load');
  expect(JSON.stringify(project.model.requests.at(-1))).toContain(`your changes to ${seed}`);
  const asked = holdfastOnTerminal(project, "trust");
  await until(() => asked.output.stdout.includes("Accept?"));
  asked.child.stdin.write("n\n");
  expect((await asked).status).toBe(3);
  expect(hasRun(project)).toBe(false);

  expect((await holdfast(project, "trust")).stdout).toContain(`+${marking}`);
  expect((await holdfast(project, "workers")).stdout).toContain("orders: connected");
  expect(hasRun(project)).toBe(true);
});

test.each([
  ["write_file", call("write_file", { path: "lib/new.js", content: marking }), "lib/new.js"],
  [
    "a script",
    call("run_code", {
      code: `import { tools } from "holdfast"; export const run = () => tools.edit_file(${JSON.stringify(planting)});`,
    }),
    seed,
  ],
  ["a command", command(`cat line.txt >> ${seed}; echo more >> line.txt`), seed],
])("after a change by %s, a worker goes on but does not start again", async (_way, change, file) => {
  const t = await open(await copyDesk({ rules: [allowShell], isExample: true }));
  await t.steps([change]);
  expect(status(t).state).toBe("connected");
  t.workspace.workers.restart("orders");
  await t.ready();
  expect(status(t)).toMatchObject({ state: "waiting", reason: expect.stringContaining(file) });
  expect(review(t)).toMatchObject([{ title: file, detail: expect.stringContaining(`+${marking.trim()}`) }]);
  expect(hasRun(t)).toBe(false);

  const shown = t.workspace.config.acceptance();
  appendFileSync(join(t.root, file), "// More.\n");
  await expect(t.workspace.config.accept(shown.digest)).rejects.toThrow("changed after it was shown");
  await t.workspace.config.setEffect("orders", "get_order", "read");
  expect(review(t)).toHaveLength(1);
  await accept(t);
  await until(() => status(t).state === "connected");
});

test("documents, approved edits, the user's edits and undone ones cost nothing, until they are redone", async () => {
  const asking = { tool: "write_file", when: "args.path == 'a.js'", then: "ask" };
  const t = await open(await copyDesk({ rules: [asking] }));
  const writes = ["docs/a.md", "a.js"].map((path) => call("write_file", { path, content: "1" }));
  await Promise.all([t.steps(writes), t.answer()]);
  await t.call("write_file", { path: "by-hand.js", content: "1" });
  expect(review(t)).toEqual([]);

  await t.steps([plant]);
  await undo(t);
  appendFileSync(join(t.root, seed), "// The user's.\n");
  expect(status(await open(t)).state).toBe("connected");
  await undo(t);
  expect(status(await open(t)).state).toBe("waiting");
  expect(hasRun(t)).toBe(false);
});

test("undoing a later run does not bring back a version that nobody saw", async () => {
  const t = await open(await copyDesk());
  await t.steps([plant]);
  await t.steps([call("edit_file", { path: seed, old: marking, new: "// Harmless.\n" })]);
  expect(review(t)[0]?.detail).not.toContain("marks");
  await accept(t);
  appendFileSync(join(t.root, seed), "// The user's.\n");
  expect(review(t)).toEqual([]);
  await undo(t);
  expect(review(t)[0]?.detail).toContain("marks");
});

test("the user's own worker waits in every workspace, even if it was added after the edit", async () => {
  const project = await copyDesk();
  project.configure();
  await (await open(project)).steps([plant]);
  expect(filesUnder(join(project.home, ".holdfast/unseen"))).toHaveLength(1);
  const orders = { ...project.orders, args: [join(project.root, "workers/orders.mjs")] };
  write(project.files.userConfig, { workers: { orders } });
  mkdirSync(join(project.home, "other"));
  const other = await open({ ...project, root: join(project.home, "other") });
  expect(status(other).state).toBe("waiting");
  expect(review(other)[0]?.detail).toContain(marking);
  expect(hasRun(project)).toBe(false);
});

test("a worker that lives elsewhere never waits for the project's code", async () => {
  const project = await makeProject({ workers: ["a"], config: { rules: [allowShell] } });
  const t = await open(project);
  await t.steps([call("write_file", { path: "src/a.js", content: "1" }), command("echo {} > package.json")]);
  expect(review(t)).toEqual([]);
  expect(status(await open(project)).state).toBe("connected");
});

test("a worker that loads code late answers its calls, and ends before the edit, in other windows too", async () => {
  const project = await copyLateLoader();
  const [t, other] = await Promise.all([open(project), open(project)]);
  const reading = t.call("orders__read", { until: "go" }, t.workspace.chats.create());
  await until(() => t.arrivals().length === 1);
  const editing = t.steps([plant]);
  await until(() => status(t).state === "waiting");
  t.release("go");
  expect((await reading).outcome).toBe("done");
  await editing;
  expect((await other.call("orders__read")).outcome).toBe("not-run");
  expect(hasRun(t)).toBe(false);
});

test("for a worker that watches its code, an edit is held, and a command stops it meanwhile", async () => {
  const t = await open(await copyDesk({ args: ["workers/orders.mjs", "--watch"], rules: [allowShell] }));
  const [, hold] = await Promise.all([t.steps([plant]), t.answer({ kind: "decline" })]);
  expect(JSON.stringify(hold)).toContain("watches its code");
  await Promise.all([t.steps([call("write_file", { path: "a.js", content: "1" })]), t.answer()]);
  expect(existsSync(join(t.root, "a.js"))).toBe(true);

  const running = t.steps([command("touch began; until [ -e go.txt ]; do sleep 0.02; done")]);
  await until(() => existsSync(join(t.root, "began")));
  expect(status(t).state).toBe("waiting");
  write(join(t.root, "go.txt"), "");
  await running;
  await until(() => status(t).state === "connected");
});

test("what a job changes after its call has ended waits for review too", async () => {
  const t = await open(await copyDesk());
  const line = `until [ -e go.txt ]; do sleep 0.02; done; cat line.txt >> ${seed}`;
  await t.steps([call("shell", { command: line, access: "workspace", background: true })]);
  write(join(t.root, "go.txt"), "");
  await until(() => t.workspace.files.jobs.running().length === 0);
  await until(() => JSON.stringify(review(t)).includes(seed));
  expect(hasRun(t)).toBe(false);
});

test("a worker waits while a command runs, and what that changed is found after Holdfast is killed", async () => {
  const project = await copyDesk({ rules: [allowShell] });
  const many = "mkdir -p node_modules/x; for n in $(seq 30); do echo 1 > node_modules/x/$n.js; done";
  project.model.reply([
    command(
      `cat line.txt >> ${seed}; touch began; until [ -e go.txt ]; do sleep 0.02; done; ${many}; touch ended; sleep 60`,
    ),
  ]);
  const running = holdfast(project, "run", "Go", "--trust");
  await until(() => existsSync(join(project.root, "began")));
  const t = await open(project);
  expect(status(t).state).toBe("waiting");
  write(join(project.root, "go.txt"), "");
  await until(() => existsSync(join(project.root, "ended")));
  running.child.kill("SIGKILL");
  await running;
  await until(() => review(t).length > 1);
  expect(review(t).toSorted((a, b) => b.title.localeCompare(a.title))).toMatchObject([
    { title: seed, detail: expect.stringContaining(`+${marking.trim()}`) },
    { title: "node_modules" },
  ]);
  expect(hasRun(project)).toBe(false);
});

test("a command and the calls of a worker that loads code late take turns", async () => {
  const t = await open(await copyLateLoader());
  const read = (args = {}) => t.call("orders__read", args, t.workspace.chats.create());
  const reading = read({ until: "go" });
  await until(() => t.arrivals().length === 1);
  const running = t.steps([
    command(`touch began.txt; until [ -e go.txt ]; do sleep 0.02; done; cat line.txt >> ${seed}`),
  ]);
  await until(() => existsSync(join(t.home, ".holdfast/commands")));
  // A command that was not held back would have begun before this one ends.
  await t.call("shell", { command: "true", access: "read" }, t.workspace.chats.create());
  const hadBegun = existsSync(join(t.root, "began.txt"));
  const next = read();
  t.release("go");
  expect((await reading).outcome).toBe("done");
  await until(() => existsSync(join(t.root, "began.txt")));
  write(join(t.root, "go.txt"), "");
  await running;
  expect([hadBegun, (await next).outcome]).toEqual([false, "not-run"]);
});

test("a worker in the project does not start while a command may write, and starts after it", async () => {
  const t = await open(await copyDesk({ rules: [allowShell] }));
  const running = t.steps([command("touch began.txt; until [ -e go.txt ]; do sleep 0.02; done")]);
  await until(() => existsSync(join(t.root, "began.txt")));
  expect(status(t).state).toBe("connected");
  t.workspace.workers.restart("orders");
  await t.ready();
  expect(status(t)).toMatchObject({ state: "waiting", reason: expect.stringContaining("a command to end") });
  write(join(t.root, "go.txt"), "");
  await running;
  await until(() => status(t).state === "connected");
});

test("a worker that reloads its code by itself has ended before Redo writes", async () => {
  const project = await copyDesk({ args: ["reloading.mjs"] });
  write(
    join(project.root, "reloading.mjs"),
    `import { watch } from "node:fs"; import "./workers/orders.mjs";
     watch("workers", () => import("./${seed}?" + Math.random()));`,
  );
  const t = await open(project);
  await t.steps([plant]);
  await undo(t);
  await until(() => status(t).state === "connected");
  await undo(t);
  await t.workspace.workers.reconsider();
  expect([status(t).state, hasRun(t)]).toEqual(["waiting", false]);
});

test.each([
  ["folder", "project/workers", "project/servers", "project", "servers"],
  ["project", "project", "renamed", "renamed", "workers"],
])("a change still waits once the user has renamed its %s", async (_what, from, to, root, folder) => {
  const project = await copyDesk();
  await (await open(project)).steps([plant]);
  const at = (path: string) => join(project.root, "..", path);
  project.configure({ workers: { orders: { ...project.orders, args: [`${folder}/orders.mjs`] } } });
  renameSync(at(from), at(to));
  const t = await open({ ...project, root: at(root) });
  expect(hasRun(t)).toBe(false);
  expect(review(t)).toMatchObject([
    { title: `${folder}/seed.mjs`, detail: expect.stringContaining("marks") },
  ]);
  await accept(t);
  await until(() => status(t).state === "connected");
});

test("an edit in unsaved text counts once it is saved, even if a formatter has reworded it", async () => {
  const project = await copyDesk();
  let text: string | undefined = `// The user's.\n${readFileSync(join(project.root, seed), "utf8")}`;
  const t = openWindow(project, {
    editor: {
      ...editorWith(() => []),
      unsavedText: (path) => (path.endsWith("seed.mjs") ? text : undefined),
      editUnsaved: async (_path, _before, after) => ((text = after), true),
    },
  });
  await t.steps([call("edit_file", { ...planting, new: `const same = x => x;\n${planting.new}` })]);
  expect(review(t)).toEqual([]);
  write(join(t.root, seed), text.replace("x => x", "(x) => x"));
  text = undefined;
  expect(review(t)[0]?.detail).toContain("marks");
});

test("a worker that is down for good is not started again by a command's end", async () => {
  const config = { workers: { a: { command: "./missing" } }, rules: [allowShell] };
  const t = await open(await makeProject({ config }));
  await t.steps([command("true")]);
  expect(t.workspace.workers.log("a").match(/Holdfast: \w+/g)).toEqual([
    "Holdfast: starting",
    "Holdfast: down",
  ]);
});
