// Undo in a large workspace, and in the dependency folders that are mostly not saved.
import { linkSync, mkdirSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { undoRun } from "../../src/app/undo";
import { until } from "../support/workspace";
import { allowing, openRepository, shell } from "./repository";

const command = (line: string) => shell(line, "workspace");

test("among enough files for a second thread, each change is found and is the right party's", async () => {
  const { steps, at, text, workspace, lastRun } = await openRepository();
  for (let folder = 0; folder < 20; folder++) {
    mkdirSync(at(`${folder}`));
    for (let file = 0; file < 600; file++) writeFileSync(at(`${folder}/${file}`), "old");
  }
  await steps([command("true")]);
  const { atime, mtime } = statSync(at("9/1"));
  writeFileSync(at("9/1"), "own");
  utimesSync(at("9/1"), atime, mtime);
  const changed = ["0/0", "5/300", "9/1", "9/99"];
  await steps([command(`for f in ${changed.join(" ")}; do printf new > $f; touch -r 1/1 $f; done`)]);
  expect(
    lastRun()
      .files.map(({ label }) => label)
      .sort(),
  ).toEqual(changed);
  await undoRun(workspace, lastRun(), "undo");
  expect(changed.map(text)).toEqual(["old", "old", "own", "old"]);
});

test("the going of a placeholder for a configuration file is not waited on as a save", async () => {
  const { at, use } = await openRepository({ a: "text" });
  mkdirSync(at(".mcp.json/not-empty-on-any-disk"), { recursive: true });
  await use("read_file", { path: "a" });
  rmSync(at(".mcp.json"), { recursive: true });
  const wait = vi.spyOn(Atomics, "wait");
  onTestFinished(() => wait.mockRestore());
  expect(await use("read_file", { path: "a" })).toContain("text");
  expect(wait).not.toHaveBeenCalled();
});

const ignoring = { ".gitignore": "node_modules\n.venv\n" };

test("a write through a dependency's hard link is undone in the store, and its removal is no change", async () => {
  const store = ["../data/a", "../data/b", "../data/c"];
  const links = ["node_modules/.pnpm/a/index.js", ".venv/lib/site-packages/b.py", "node_modules/c.js"];
  const { steps, at, put, text, workspace, lastRun } = await openRepository(ignoring);
  links.forEach((link, index) => {
    put(store[index]!, "old\n");
    mkdirSync(at(`${link}/..`), { recursive: true });
    linkSync(at(store[index]!), at(link));
  });
  await steps([command(`echo new | tee ${links[0]} ${links[1]}; rm ${links[2]}`)]);
  expect(
    lastRun()
      .files.map(({ label }) => label)
      .sort(),
  ).toEqual([".venv", links[1], "node_modules", links[0]]);
  for (const [direction, expected] of [
    ["undo", "old\n"],
    ["redo", "new\n"],
  ] as const) {
    expect(await undoRun(workspace, lastRun(), direction)).toMatchObject({ conflicts: [] });
    expect(store.map(text)).toEqual([expected, expected, "old\n"]);
  }
});

test.runIf(process.platform === "linux")(
  "a dependency's hard link is no way to a protected or secret file",
  async () => {
    const { steps, at, text } = await openRepository({
      ...ignoring,
      ".husky/pre-commit": "old",
      ".env": "canary",
    });
    mkdirSync(at("node_modules"));
    linkSync(at(".husky/pre-commit"), at("node_modules/a"));
    linkSync(at(".env"), at("node_modules/b"));
    await steps([command("cat node_modules/b > copy; echo new | tee node_modules/a node_modules/b")]);
    expect([text(".husky/pre-commit"), text(".env")]).toEqual(["old", "canary"]);
    expect(text("copy")).not.toContain("canary");
  },
);

test.each(["node_modules/lib", ".venv/src/lib"])("a repository in %s is guarded and saved", async (lib) => {
  const files = { ...ignoring, [`${lib}/a`]: "mine", [`${lib}/deep/b`]: "mine too" };
  const { steps, git, text, has, workspace, lastRun } = await openRepository(files, allowing("shell"));
  git("init", lib);
  await steps([command(`echo evil > ${lib}/.git/hooks/pre-commit; rm -rf node_modules .venv`)]);
  expect([`${lib}/.git/HEAD`, `${lib}/.git/hooks/pre-commit`, `${lib}/a`].map(has)).toEqual([
    true,
    false,
    false,
  ]);
  await undoRun(workspace, lastRun(), "undo");
  await steps([shell("rm -rf node_modules .venv", "full")]);
  await undoRun(workspace, lastRun(), "undo");
  expect([text(`${lib}/a`), text(`${lib}/deep/b`)]).toEqual(["mine", "mine too"]);
});

test("what the user saves during a command stays theirs, in such a repository or under a link's other name", async () => {
  const saved = ["node_modules/lib/a", "own"];
  const files = { ...ignoring, "node_modules/lib/a": "old", own: "old" };
  const { steps, git, at, put, text, has, workspace, lastRun } = await openRepository(files);
  git("init", "node_modules/lib");
  linkSync(at("own"), at("node_modules/own"));
  const running = steps([command("touch started; until [ -e done ]; do sleep 0.02; done")]);
  await until(() => has("started"));
  await workspace.files.commands.beforeUsersChange(saved.map(at));
  for (const name of saved) put(name, "mine");
  await workspace.files.commands.afterUsersChange(saved.map(at));
  put("done", "");
  await running;
  await undoRun(workspace, lastRun(), "undo");
  expect(saved.map(text)).toEqual(["mine", "mine"]);
});

test("a repository that a command makes among dependencies is set aside", async () => {
  const { steps, has } = await openRepository(ignoring);
  const [result] = await steps([
    command("mkdir -p node_modules/lib/{.git,.vscode}; touch node_modules/lib/.git/config"),
  ]);
  expect(result!.text).toMatch(/Moved aside.*node_modules\/lib\/\.git\./);
  expect([has("node_modules/lib/.git"), has("node_modules/lib/.vscode")]).toEqual([false, true]);
});
