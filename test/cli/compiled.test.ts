// The code that V8 compiled for a bundle is kept beside it. It may only ever make a start quicker.
import { cpSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, launch } from "../support/cli";
import { makeFolder } from "../support/folders";

/** The built loader, before a bundle that prints a word. */
function install() {
  const root = makeFolder();
  cpSync(cli, join(root, "cli.js"));
  const build = (word: string) =>
    writeFileSync(join(root, "cli-main.js"), `console.log("${word}"); process.exitCode = +process.argv[3];`);
  const start = async (use = "run", status = 0) => {
    const ended = await launch({ root, env: {} }, process.execPath, ["cli.js", use, String(status)]);
    expect(ended).toMatchObject({ status, stderr: "" });
    return ended.stdout.trim();
  };
  const folder = join(root, "compiled");
  build("apple");
  return { root, folder, build, start, kept: () => join(folder, readdirSync(folder)[0]!) };
}

test("compiled code is kept once for each command that succeeds", async () => {
  const { root, start, kept } = install();
  await start("run", 2);
  expect(readdirSync(root)).not.toContain("compiled");
  await start();
  const { ino } = statSync(kept());
  await start();
  expect(statSync(kept()).ino).toBe(ino);
  await start("script");
  expect(statSync(kept()).ino).not.toBe(ino);
});

test("code that is damaged, is another bundle's or cannot be kept changes nothing", async () => {
  const { folder, build, start, kept } = install();
  await start();
  // V8 itself would take both of these, and print the wrong word.
  writeFileSync(kept(), readFileSync(kept(), "latin1").replace("apple", "lemon"), "latin1");
  expect(readFileSync(kept(), "latin1")).toContain("lemon");
  expect(await start()).toBe("apple");
  build("grape");
  expect(await start()).toBe("grape");
  writeFileSync(kept(), "");
  expect(await start()).toBe("grape");
  rmSync(folder, { recursive: true });
  writeFileSync(folder, "");
  expect(await start()).toBe("grape");
});
