import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { inputKey } from "../../src/config/inputs";
import { openChatWindow, type ChatWindow } from "../support/chat-page";
import { write } from "../support/folders";
import { call } from "../support/model-server";
import { makeProject } from "../support/project";

async function remove(t: ChatWindow, worker: string) {
  const removing = t.command("holdfast.removeWorker", { worker });
  (await t.notification(`Remove the worker "${worker}"?`)).press("Remove");
  await removing;
}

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
  for (const id of ["shared", "own"]) t.secrets.set(inputKey(project.files.userConfig, id), `${id}-key`);
  for (const worker of ["a", "c"]) await remove(t, worker);
  expect([...t.secrets.values()].filter(Boolean)).toEqual(["shared-key"]);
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

test("a later worker of the same name inherits no grant, in any workspace, and other workers keep theirs", async () => {
  const project = await makeProject();
  const workers = { "my shop": project.countingWorker("a"), my_shop__eu: project.countingWorker("b") };
  write(project.files.userConfig, { workers });
  const elsewhere = { ...project, root: join(project.data, "elsewhere") };
  write(join(elsewhere.root, "README.md"), "");
  const [t, other] = [await openChatWindow(project), await openChatWindow(elsewhere)];
  for (const [window, tool] of [
    [t, "my_shop__write"],
    [t, "my_shop__eu__write"],
    [other, "my_shop__write"],
  ] as const) {
    t.model.reply([call(tool, { id: 1 })], `Called ${tool}.`);
    await window.say("Write");
    await window.button("Always allow…").click();
    await window.button("In this workspace").click();
    await window.answered(`Called ${tool}.`);
  }
  await remove(t, "my shop");
  write(project.files.userConfig, { workers });
  for (const window of [t, other]) {
    await window.reload();
    const kept = window === t ? [[call("my_shop__eu__write", { id: 2 })]] : [];
    t.model.reply(...kept, [call("my_shop__write", { id: 3 })], "Over.");
    await window.say("Write again");
    await window.heldCard.or(window.page.getByText("Over.")).waitFor();
    expect(t.arrivedIds()).toEqual([1, 1, 1, 2]);
    await window.button("Decline").click();
    await window.answered("Over.");
  }
});
