import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { contract } from "../models/contract";
import { runInHost } from "../support/editor";
import { write } from "../support/folders";
import { copyExample } from "./desk";

/** An extension that only declares a vendor of models, as the editor requires of any provider. */
const vendor = {
  name: "vendor",
  publisher: "tests",
  version: "1.0.0",
  engines: { vscode: "^1.110.0" },
  extensionKind: ["workspace"],
  contributes: { languageModelChatProviders: [{ vendor: "scripted", displayName: "Scripted" }] },
};

test("in the extension host, the suite and the adapters' contract pass, and nothing unaccepted starts", async () => {
  const { folder, records, remove } = copyExample();
  onTestFinished(remove);
  write(join(folder, ".vscode", "settings.json"), { "holdfast.baseUrl": "http://127.0.0.1:9" });
  const { exitCode, output } = await runInHost({
    suite: "test/editor/host-suite.ts",
    folder,
    beside: vendor,
  });
  expect(exitCode, output).toBe(0);
  for (const promise of Object.keys(contract)) expect(output).toContain(promise);
  expect(records("starts")).toEqual([]);
});
