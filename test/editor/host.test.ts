import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { runInHost } from "../support/editor";
import { copyExample } from "./desk";

test("the suite inside the extension host passes, and nothing unaccepted starts meanwhile", async () => {
  const { folder, records, remove } = copyExample();
  onTestFinished(remove);
  mkdirSync(join(folder, ".vscode"), { recursive: true });
  writeFileSync(join(folder, ".vscode", "settings.json"), '{ "holdfast.baseUrl": "http://127.0.0.1:9" }');
  const { exitCode, output } = await runInHost({ suite: "test/editor/host-suite.ts", folder });
  expect(exitCode, output).toBe(0);
  expect(records("starts")).toEqual([]);
});
