// Undo in a large workspace, and in the dependency folders that are mostly not saved.
import { mkdirSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { undoRun } from "../../src/app/undo";
import { openRepository, shell } from "./repository";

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
