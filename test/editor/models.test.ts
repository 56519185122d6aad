import { join } from "node:path";
import { createVSIX } from "@vscode/vsce";
import { expect, test } from "vitest";
import { contract } from "../models/contract";
import { runInHost } from "../support/editor";
import { makeFolder, write } from "../support/folders";

test("the editor's own models keep the contract of every adapter", async () => {
  const folder = makeFolder();
  write(join(folder, "package.json"), {
    name: "vendor",
    publisher: "tests",
    version: "1.0.0",
    engines: { vscode: "^1.110.0" },
    extensionKind: ["workspace"],
    files: ["package.json"],
    contributes: { languageModelChatProviders: [{ vendor: "scripted", displayName: "Scripted" }] },
  });
  const packagePath = join(folder, "vendor.vsix");
  await createVSIX({
    cwd: folder,
    packagePath,
    dependencies: false,
    allowMissingRepository: true,
    skipLicense: true,
  });

  const { exitCode, output } = await runInHost({ suite: "test/editor/models-suite.ts", folder });
  expect(exitCode, output).toBe(0);
  for (const promise of Object.keys(contract)) expect(output).toContain(promise);
});
