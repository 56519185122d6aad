import {
  appendFileSync,
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stateFolder } from "../../src/app/locations";
import { revertHunks, undoRun } from "../../src/app/undo";
import { orNothing } from "../../src/system/files";
import { tryLock } from "../../src/system/lock";
import { filesUnder } from "../support/folders";
import { holdfast, holdfastOnTerminal } from "../support/cli";
import { call } from "../support/model-server";
import { openWindow, until } from "../support/workspace";
import { allowing, create, edit, openRepository, shell } from "./repository";

const command = (line: string, timeoutSeconds?: number) => shell(line, "workspace", timeoutSeconds);
const waitFor = (name: string) => `until [ -e ${name} ]; do sleep 0.02; done`;

/** Every path outside `.git`, with its mode and its bytes or target. */
function tree(folder: string, prefix = ""): Record<string, string> {
  const entries = readdirSync(folder).flatMap((name) => {
    const path = join(folder, name);
    const stats = lstatSync(path);
    const mode = stats.mode.toString(8);
    if (name === ".git") return [];
    if (stats.isDirectory())
      return [[prefix + name, mode], ...Object.entries(tree(path, `${prefix}${name}/`))];
    return [[prefix + name, `${mode} ${stats.isFile() ? readFileSync(path, "latin1") : readlinkSync(path)}`]];
  });
  return Object.fromEntries(entries);
}

async function openProject(more: Record<string, string> = {}, setup = {}) {
  const t = await openRepository(
    {
      "src/a.js": "one\ntwo\nthree\nfour\nfive\n",
      "src/deep/b.js": "\uFEFFmixed\r\nendings\nno last one",
      "src/logo.png": Buffer.from([0, 255, 1, 2]),
      "src/big.bin": Buffer.alloc(300_000, "\0abc"),
      "src/empty": "",
      "run me.sh": "echo hi\n",
      "notes/untracked.txt": "mine\n",
      "ignored.log": "kept out of git\n",
      ".gitignore": "*.log\nnode_modules/\n",
      ...more,
    },
    setup,
  );
  chmodSync(t.at("run me.sh"), 0o775);
  symlinkSync("a.js", t.at("src/link"));
  mkdirSync(t.at("src/hollow"), 0o700);
  t.git("init", "-b", "main");
  t.git("add", "src", ".gitignore");
  t.git("commit", "-m", "First");
  return {
    ...t,
    tree: () => tree(t.root),
    undo: (redoing = {}) => undoRun(t.workspace, t.lastRun(), "undo", redoing),
    redo: () => undoRun(t.workspace, t.lastRun(), "redo"),
    listed: () => Object.fromEntries(t.lastRun().files.map((file) => [file.label, file])),
    state: stateFolder(join(t.home, ".holdfast"), t.root),
  };
}

test("Undo and Redo restore the tree byte for byte, and nobody is asked", async () => {
  const t = await openProject();
  const before = t.tree();
  for (const replies of [
    [command("rm -rf src")],
    [command("git clean -fdx; true")],
    [command("sed -i 's/e/E/' src/a.js src/deep/b.js; chmod 600 run*; echo x >> src/big.bin; mv notes lib")],
    [command("rm -r src/deep src/a.js; ln -s ../notes src/deep; mkdir -p src/a.js/in; ln -f run* src/empty")],
    [command("rm -r src; echo cut > short; sleep 60", 2)],
    [
      command(
        "cp -p src/a.js $'new\\nline'; printf ONE 1<> src/a.js; touch -r new?line src/a.js; chmod 0 src/*.*",
      ),
    ],
    // An edit, and then a formatter.
    [
      edit("src/a.js", "two", "two  (  )"),
      create("new/deep/c.js", "c"),
      command("sed -i 's/ //g' src/a.js; rm -r new/deep"),
    ],
  ]) {
    await t.steps(replies);
    const after = t.tree();
    expect(after).not.toEqual(before);
    expect(await t.undo()).toMatchObject({ conflicts: [], irreversible: [] });
    expect(t.tree()).toEqual(before);
    expect(await t.redo()).toMatchObject({ conflicts: [] });
    expect(t.tree()).toEqual(after);
    await t.undo();
  }
});

test("random file operations are undone and redone exactly", async () => {
  const t = await openProject();
  const path = fc.constantFrom(
    "src",
    "src/a.js",
    "src/deep",
    "src/deep/b.js",
    "src/link",
    "src/logo.png",
    "x",
    "x/y",
  );
  const operation = fc.oneof(
    fc.tuple(
      fc.constantFrom("rm -rf", "mkdir -p", "chmod 750", "echo more >>", "printf '\\0' >", ": >"),
      path,
    ),
    fc.tuple(fc.constantFrom("mv", "cp -R", "ln -sfn", "ln -f"), path, path),
  );
  const line = fc
    .array(operation, { minLength: 2, maxLength: 8 })
    .map((all) => all.map((words) => words.join(" ")).join("; "));
  await fc.assert(
    fc.asyncProperty(fc.array(line, { minLength: 1, maxLength: 2 }), async (lines) => {
      const before = t.tree();
      await t.steps(lines.map((each) => command(each)));
      const after = t.tree();
      for (const [reverse, expected] of [
        [t.undo, before],
        [t.redo, after],
        [t.undo, before],
      ] as const) {
        expect((await reverse()).conflicts).toEqual([]);
        expect(t.tree()).toEqual(expected);
      }
    }),
    { seed: 15, numRuns: 6, endOnFailure: true },
  );
});

test("a command's changes are listed with diffs, and the user's later work stays", async () => {
  const t = await openProject();
  await t.steps([
    command(
      "sed -i s/one/1/ src/a.js; chmod 755 src/a.js; rm run*; echo x | tee -a src/logo.png src/big.bin; chmod 600 ignored.log",
    ),
  ]);
  expect(t.listed()).toMatchObject({
    "src/a.js": { added: 1, removed: 1 },
    "run me.sh": { state: "deleted" },
    "src/logo.png": { state: "changed" },
  });
  const review = (name: string) => t.workspace.files.changes.review(t.lastRun(), t.at(name));
  expect(review("run me.sh")).toMatchObject({ before: "echo hi\n", after: "" });
  expect(review("ignored.log").after).toContain("mode 600");
  await revertHunks(
    t.workspace,
    t.lastRun(),
    t.at("run me.sh"),
    review("run me.sh").hunks.map(({ id }) => id),
  );
  expect(t.tree()["run me.sh"]).toBe("100775 echo hi\n");

  appendFileSync(t.at("src/a.js"), "mine\n");
  t.put("src/logo.png", Buffer.of(0, 9));
  t.git("switch", "-c", "other");
  const touched = t.tree();
  expect(await holdfast(t, "undo")).toMatchObject({
    status: 3,
    stdout: expect.stringContaining("now on other"),
  });
  const asked = holdfastOnTerminal(t, "undo");
  await until(() => asked.output.stdout.includes("Go ahead on this branch?"));
  asked.child.stdin.write("n\n");
  expect((await asked).status).toBe(3);
  expect(t.tree()).toEqual(touched);
  expect((await holdfast(t, "undo", "--any-branch")).stdout).toContain("Conflict: src/logo.png");
  expect(t.tree()).toMatchObject({
    "src/a.js": "100644 one\ntwo\nthree\nfour\nfive\nmine\n",
    "src/logo.png": "100644 \0\t",
  });
  expect(t.bytes("src/big.bin")).toHaveLength(300_000);
});

test("after Holdfast is killed in mid-command, Undo takes back only what the command did", async () => {
  const t = await openProject();
  const before = t.tree();
  // The second command is run by the process that ran the first.
  t.model.reply([command("true"), command("rm -rf src; echo x >> ignored.log; touch began; sleep 60")]);
  const running = holdfast(t, "run", "Go");
  await until(() => t.has("began"));
  // This window would otherwise record the changes before the user makes theirs.
  await t.workspace.close();
  running.child.kill("SIGKILL");
  const commands = join(t.home, ".holdfast/commands");
  await until(() => existsSync(join(commands, readdirSync(commands)[0]!, "ended.paths")));
  t.put("later.txt", "mine");
  t.put("run me.sh", "mine too");
  rmSync(t.at("notes/untracked.txt"));

  expect((await holdfast(t, "undo")).stdout).toContain("may be somebody else's: run me.sh.");
  delete before["notes/untracked.txt"];
  expect(t.tree()).toEqual({ ...before, "later.txt": "100644 mine", "run me.sh": "100775 mine too" });
});

test("saves in the editor and other runs' edits during a command are not the command's", async () => {
  const t = await openProject();
  const running = t.steps([
    command(`sed -i s/one/1/ src/a.js; touch began; ${waitFor("go")}; echo made > made`),
  ]);
  await until(() => t.has("began"));
  const other = openWindow(t.project);
  await other.call("write_file", { path: "theirs/b.txt", content: "theirs" }, other.workspace.chats.create());
  const { commands } = other.workspace.files;
  await commands.beforeUsersChange([t.at("src/a.js")]);
  appendFileSync(t.at("src/a.js"), "mine\n");
  await commands.afterUsersChange([t.at("src/a.js")]);
  t.put("go", "");
  await running;
  expect((await t.undo()).conflicts).toEqual([]);
  expect([t.text("src/a.js"), t.text("theirs/b.txt"), t.has("made")]).toEqual([
    "one\ntwo\nthree\nfour\nfive\nmine\n",
    "theirs",
    false,
  ]);
});

test("what changed while only a job ran is undone only when ticked", async () => {
  const t = await openProject();
  const line = `${waitFor("go")}; mkdir out; echo built > out/app.js; sleep 60`;
  await t.steps(
    [call("shell", { command: line, access: "workspace", background: true })],
    [command("rm ignored.log")],
  );
  t.put("go", "mine");
  await until(() => t.has("out/app.js") && t.text("out/app.js") !== "");
  expect((await t.undo()).apart.toSorted()).toEqual([t.at("go"), t.at("out/app.js")]);
  expect(t.listed()["out/app.js"]).toMatchObject({ apart: "only", added: 1 });
  expect(["ignored.log", "go", "out/app.js"].map(t.has)).toEqual([true, true, true]);
  expect((await holdfast(t, "undo", "--also", "out")).status).toBe(0);
  expect(["go", "out"].map(t.has)).toEqual([true, false]);
});

test("only ignored dependency folders go unsaved, and they are named", async () => {
  const t = await openProject({ "node_modules/x/index.js": "installed", "target/main.js": "source" });
  await t.steps(
    [command("echo more >> node_modules/x/index.js; mkdir -p web/node_modules/y; echo target >> .gitignore")],
    [command("rm -r target")],
  );
  expect(t.listed().node_modules).toMatchObject({ state: "regenerated" });
  expect((await t.undo()).regenerated).toEqual([t.at("node_modules")]);
  expect([t.text("target/main.js"), t.has("web")]).toEqual(["source", false]);
  await t.redo();
  expect(t.has("web/node_modules/y")).toBe(true);
});

test("no secret file is copied, and a file too large to save cannot be changed", async () => {
  const t = await openProject({ ".env": "TOKEN=only-in-this-file", "data/huge": "" });
  truncateSync(t.at("data/huge"), 101 * 2 ** 20);
  await t.steps([command("echo x > data/huge; rm -f data/huge .env; mv data moved; echo new > made.key")]);
  expect(lstatSync(t.at("data/huge")).size).toBe(101 * 2 ** 20);
  expect(Object.values(tree(t.state)).filter((each) => each.includes("only-in-this-file"))).toEqual([]);
  await t.undo();
  expect(t.has("made.key")).toBe(false);
  await t.redo();
  expect(t.text("made.key")).toBe("new\n");
});

test("a protected file that a command makes waits among the changes, and Keep puts it back", async () => {
  const t = await openProject();
  await t.steps([command("mkdir -p app/.husky; echo lint > app/.husky/pre-commit; git init -q app")]);
  expect([t.has("app/.husky"), t.listed()["app/.husky"]?.state]).toEqual([false, "aside"]);
  const { changes } = t.workspace.files;
  expect(changes.review(t.lastRun(), t.at("app/.husky")).after).toContain("lint");
  expect((await holdfast(t, "keep")).stdout).toContain("lint");
  expect(t.has("app/.husky")).toBe(false);
  for (const path of ["app/.husky", "app/.git"]) expect((await holdfast(t, "keep", path)).status).toBe(0);
  expect(t.text("app/.husky/pre-commit")).toBe("lint\n");
  await t.undo();
  expect(["app/.husky", "app/.git/HEAD"].map(t.has)).toEqual([false, true]);
});

test("a command is held under askForCommands, and when no snapshot can be had", async () => {
  const asking = await openRepository({}, { config: { askForCommands: true } });
  expect((await asking.declined(command("touch a"))).reasons).toContain("askForCommands");
  const t = await openRepository({ "0": "" });
  for (let at = 0; at < 42; at++) {
    t.put(`${at}`, "");
    truncateSync(t.at(`${at}`), 100 * 2 ** 20);
  }
  expect((await t.declined(command("rm 0"))).reasons).toMatch(/no snapshot can be had.*over 4 GB/);
});

test("a folder that only has a build folder's name, or that git tracks, is saved", async () => {
  const t = await openProject({
    ".gitignore": "target/\nvenv/\nnode_modules/\n",
    "lib/target/Aim.java": "by hand",
    "venv/notes.txt": "by hand",
    "test/node_modules/fixture.js": "tracked",
    "node_modules/x.js": "installed",
    "pom.xml": "",
    "target/Aim.class": "built",
  });
  t.git("add", "-f", "test");
  for (const version of ["2", "4"]) {
    t.git("update-index", "--index-version", version);
    await t.steps([command("touch node_modules/x.js target/Aim.class; rm -r lib venv test")]);
    expect((await t.undo()).regenerated.toSorted()).toEqual(["node_modules", "target"].map(t.at));
    expect(
      ["lib/target/Aim.java", "venv/notes.txt", "test/node_modules/fixture.js"].filter(t.has),
    ).toHaveLength(3);
  }
});

test("what the user wrote between two commands comes back", async () => {
  const t = await openProject();
  const names = ["src/a.js", "src/logo.png", "data.db"];
  let mine: Buffer[] = [];
  t.put("data.db", Buffer.alloc(3 * 2 ** 20));
  const second = () => {
    for (const name of names) appendFileSync(t.at(name), "mine\n");
    mine = names.map(t.bytes);
    return [command(`rm ${names.join(" ")}`)];
  };
  await t.steps([command("sed -i s/one/1/ src/a.js; echo x | tee -a data.db src/logo.png")], second);
  for (let round = 0; round < 2; round++) {
    expect((await t.undo()).conflicts).toEqual([]);
    expect(t.text("src/a.js")).toBe("one\ntwo\nthree\nfour\nfive\nmine\n");
    expect([1, 2].map((at) => t.bytes(names[at]!).equals(mine[at]!))).toEqual([true, true]);
    await t.redo();
    expect(names.filter(t.has)).toEqual([]);
  }
});

test("an Undo that was killed between its record and its write can be finished", async () => {
  const t = await openProject();
  const before = t.tree();
  await t.steps([command("rm src/link src/logo.png src/a.js")]);
  await t.undo();
  for (const name of ["src/link", "src/logo.png", "src/a.js"]) rmSync(t.at(name));
  for (const reverse of [t.undo, t.redo, t.undo]) expect((await reverse()).conflicts).toEqual([]);
  expect(t.tree()).toEqual(before);
});

test("if the snapshot goes during a command, the user's files are not taken for new ones", async () => {
  const t = await openProject();
  const running = t.steps([command(`touch began; ${waitFor("go")}`)]);
  await until(() => t.has("began"));
  rmSync(join(t.state, "snapshot"), { recursive: true });
  t.put("go", "");
  await running;
  const after = t.tree();
  expect((await t.undo()).irreversible).toHaveLength(1);
  expect(t.tree()).toEqual(after);
});

test("a secret file that an unconfined command moved is moved back", async () => {
  const t = await openProject({ "notes/.env": "TOKEN=only-in-this-file" }, allowing("shell"));
  const before = t.tree();
  await t.steps([shell("mv notes lib", "full")]);
  expect((await t.undo()).conflicts).toEqual([]);
  expect(t.tree()).toEqual(before);
});

test.runIf(process.platform === "linux")("files whose names are not UTF-8 are covered", async () => {
  const t = await openProject();
  const odd = (name: string) => Buffer.concat([Buffer.from(`${t.root}/`), Buffer.from(name, "latin1")]);
  writeFileSync(odd("caf\xE9"), "mine");
  symlinkSync(Buffer.from("caf\xE9", "latin1"), t.at("link"));
  await t.steps([command("rm link; mv caf* $'th\\xE9'")]);
  expect(existsSync(odd("th\xE9"))).toBe(true);
  expect((await t.undo()).conflicts).toEqual([]);
  expect([t.text("link"), existsSync(odd("th\xE9"))]).toEqual(["mine", false]);
});

test("a full store drops the oldest runs, and never the latest", async () => {
  const t = await openProject();
  const runs = [];
  for (const name of ["ignored.log", "src/a.js"]) {
    await t.steps([command(`rm ${name}`)]);
    runs.push(t.lastRun());
  }
  const records = runs.map((run) => t.workspace.files.changes.recordOf(run));
  utimesSync(records[0]!.file, new Date(), new Date(Date.now() - 60_000));
  writeFileSync(records[1]!.saved.pathOf("huge"), "");
  truncateSync(records[1]!.saved.pathOf("huge"), 5 * 2 ** 30);
  openWindow(t.project).workspace.files.changes.prune([]);
  await t.undo();
  expect([t.has("src/a.js"), existsSync(records[0]!.file)]).toEqual([true, false]);
});

test("a call or a script from the command line can be undone after it has finished", async () => {
  const t = await openProject({
    ".holdfast/scripts/clear.js": `import { tools } from "holdfast";
      export const meta = { description: "Clears.", tools: ["shell"] };
      export function run() { tools.shell({ command: "rm -r src", access: "workspace" }); }`,
  });
  const before = tree(t.at("src"));
  for (const words of [
    ["call", "shell", '{"command":"rm -r src","access":"workspace"}'],
    ["script", "clear"],
  ]) {
    await holdfast(t, ...words, "--trust");
    expect(t.has("src")).toBe(false);
    await holdfast(t, "undo");
    expect(tree(t.at("src"))).toEqual(before);
  }
});

test("what the user wrote comes back although a second command put the file as it first was", async () => {
  const t = await openProject();
  const second = () => {
    for (const name of ["made", "src/a.js"]) appendFileSync(t.at(name), "mine\n");
    return [command("rm made; git show HEAD:src/a.js > src/a.js")];
  };
  await t.steps([command("echo made > made; sed -i s/five/5/ src/a.js")], second);
  const after = t.tree();
  for (let round = 0; round < 2; round++) {
    expect((await t.undo()).conflicts).toHaveLength(2);
    expect(["made", "src/a.js"].map(t.text)).toEqual(["made\nmine\n", "one\ntwo\nthree\nfour\n5\nmine\n"]);
  }
  await t.redo();
  expect(t.tree()).toEqual(after);
});

test("what another program writes while the snapshot after a command is taken is not undone with it", async () => {
  const t = await openProject();
  const running = t.steps([command(`echo made > made.txt; ${waitFor("go")}`)]);
  await until(() => existsSync(t.at("made.txt")));
  const release = await until(() =>
    tryLock(join(stateFolder(t.env.HOLDFAST_HOME!, t.root), "locks"), "files"),
  );
  t.put("go", "");
  const home = t.env.HOLDFAST_HOME!;
  const mark = await until(() => orNothing(() => filesUnder(home).find((file) => file.endsWith("/ended"))));
  await until(() => {
    t.put("notes/untracked.txt", "mine, later\n");
    return lstatSync(t.at("notes/untracked.txt")).ctimeMs > lstatSync(mark).ctimeMs;
  });
  release();
  await running;
  await undoRun(t.workspace, { id: t.lastRun().id, chat: t.chat.id }, "undo");
  expect([existsSync(t.at("made.txt")), t.text("notes/untracked.txt")]).toEqual([false, "mine, later\n"]);
});
