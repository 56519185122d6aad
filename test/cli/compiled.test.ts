// The code that V8 compiled for a bundle is kept beside it. It may only ever make a start quicker.
import { cpSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, launch } from "../support/cli";
import { makeFolder, write } from "../support/folders";

/** The built loader, before a bundle that prints a word. */
function install(root = makeFolder()) {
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

test("nothing is kept among a project's dependencies, where it would pass for a command's change", async () => {
  const prefix = makeFolder();
  const { root, folder, start } = install(
    join(prefix, "node_modules/.pnpm/holdfast/node_modules/holdfast/dist"),
  );
  // With no package.json around it, this is a global installation.
  await start();
  expect(readdirSync(root)).toContain("compiled");
  rmSync(folder, { recursive: true });
  write(join(prefix, "package.json"), {});
  expect(await start()).toBe("apple");
  expect(readdirSync(root)).not.toContain("compiled");
});

test("nothing is kept in another user's installation", async () => {
  const { root } = install();
  write(join(root, "other-user.js"), "process.getuid = () => 54321;");
  const ended = await launch({ root, env: {} }, process.execPath, [
    "-r",
    "./other-user.js",
    "cli.js",
    "run",
    "0",
  ]);
  expect(ended).toMatchObject({ status: 0, stdout: "apple\n" });
  expect(readdirSync(root)).not.toContain("compiled");
});
