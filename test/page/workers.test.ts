import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openChatWindow } from "../support/chat-page";
import { write } from "../support/folders";
import { makeProject } from "../support/project";

test("Remove Worker takes out the worker and its own inputs, and leaves comments and other programs' files", async () => {
  const project = await makeProject();
  const entry = (...ids: string[]) =>
    JSON.stringify({ command: "none", args: ids.map((id) => `\${input:${id}}`) });
  const input = (id: string) => `{ "id": "${id}", "type": "promptString" }`;
  const lines = [
    "\uFEFF{",
    `  "inputs": [${input("shared")}, ${input("own")}],`,
    '  "workers": {',
    `    "a": ${entry("shared", "own")},`,
    "    // About b.",
    `    "b": ${entry("shared")}, // More about b.`,
    `    "c": ${entry("shared")}`,
    "  },",
    "}",
  ];
  write(project.files.userConfig, lines.join("\r\n"));
  write(join(project.root, ".mcp.json"), { mcpServers: { theirs: { command: "none" } } });
  const t = await openChatWindow(project);
  for (const worker of ["a", "c"]) {
    const removing = t.command("holdfast.removeWorker", { worker });
    (await t.notification(`Remove the worker "${worker}"?`)).press("Remove");
    await removing;
  }
  expect(readFileSync(project.files.userConfig, "utf8").split("\r\n")).toEqual([
    lines[0],
    `  "inputs": [${input("shared")}],`,
    lines[2],
    lines[4],
    lines[5]!.replace(", //", " //"),
    ...lines.slice(7),
  ]);

  await t.command("holdfast.removeWorker", { worker: "theirs" });
  const { buttons } = await t.notification("which other programs read too");
  expect(buttons).toEqual(["Disable Worker", "Open Configuration"]);
});
