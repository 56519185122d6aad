import { statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { write } from "../support/folders";
import { until } from "../support/workspace";
import { openRepository, shell } from "./repository";

test("secret and protected files are found in folders that an earlier command found plain", async () => {
  const names = ["a/b/1.txt", "c/d/1.txt", "e/f/1.txt", "g/h/key.pem"];
  const t = await openRepository(Object.fromEntries(names.map((name) => [name, "plain"])));
  // A folder that has only just changed is not remembered.
  await until(() => Date.now() - statSync(join(t.root, "g/h")).ctimeMs > 100);
  const folder = join(t.root, "a/b");
  const { atime, mtime } = statSync(folder);
  await t.steps([shell("true", "workspace")]);
  t.put("a/b/.env", "TOKEN=canary-users\n");
  utimesSync(folder, atime, mtime);
  t.put("g/h/key.pem", "PRIVATE KEY canary");
  const [read, made] = await t.steps([
    shell("cat a/b/.env g/h/key.pem | rev"),
    shell("echo x > c/d/.mcp.json; echo TOKEN=made-$((111111 * 7)) | tee e/f/.env", "workspace"),
  ]);
  expect(read!.text).not.toContain("yranac");
  expect(made!.text).toMatch(/TOKEN=\*\*\*masked.*Moved aside.*c\/d\/\.mcp\.json/s);
  expect(t.has("c/d/.mcp.json")).toBe(false);
});

test("a secret file is hidden in a toolchain that an earlier command found plain", async () => {
  const t = await openRepository();
  const folder = join(t.home, ".local/bin");
  write(join(folder, "key.pem"), "plain");
  await until(() => Date.now() - statSync(folder).ctimeMs > 100);
  const printing = [shell("cat ~/.local/bin/{key.pem,.env} | rev")];
  expect((await t.steps(printing))[0]!.text).toContain("nialp");
  write(join(folder, "key.pem"), "PRIVATE KEY canary");
  write(join(folder, ".env"), "TOKEN=canary\n");
  expect((await t.steps(printing))[0]!.text).not.toContain("yranac");
});
