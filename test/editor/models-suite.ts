// Runs inside the extension host: the adapters' contract, against a provider that is registered here.
import assert from "node:assert/strict";
import * as vscode from "vscode";
import { connectEditorModel } from "../../src/editor/models/editor-model";
import { ask, pixel, user } from "../models/chat";
import { contract, type Prompt, type Rig } from "../models/contract";
import { call, text, type Answer } from "../support/model-server-replies";

const vendor = "scripted";
const queue: (Answer["blocks"] | Error)[] = [];
let lastPrompt: Prompt;

const provider: vscode.LanguageModelChatProvider = {
  provideLanguageModelChatInformation: () =>
    ["sighted", "blind"].map((id) => ({
      id,
      name: id,
      family: id,
      version: "1",
      maxInputTokens: 9000,
      maxOutputTokens: 1000,
      capabilities: { toolCalling: true, imageInput: id === "sighted" },
    })),
  provideTokenCount: async () => 1,
  async provideLanguageModelChatResponse(_model, messages, { tools = [] }, progress, token) {
    const parts = messages.flatMap(({ content }) => content);
    lastPrompt = {
      whole: JSON.stringify(parts),
      tools: tools.map(({ name }) => name),
      results: parts
        .filter((part) => part instanceof vscode.LanguageModelToolResultPart)
        .map(({ callId, content }) => [callId, content.map((part: any) => part.value).join("")]),
      images: parts.filter((part) => part instanceof vscode.LanguageModelDataPart).length,
    };
    const cancelled = new Promise((resolve) => token.onCancellationRequested(resolve));
    const reply = queue.shift()!;
    if (reply instanceof Error) throw reply;
    for (const block of reply) {
      if (block.type === "text") progress.report(new vscode.LanguageModelTextPart(block.text));
      else if (block.type === "hang") await block.wait(cancelled);
      else if (block.type !== "tool_use") throw new Error("The connection was lost.");
      else
        progress.report(new vscode.LanguageModelToolCallPart(block.id, block.name, JSON.parse(block.json)));
    }
  },
};

const rig: Rig = {
  id: `${vendor}/sighted`,
  window: 9000,
  connect: (settings) => connectEditorModel({ model: rig.id, ...settings }),
  reply: (...blocks) => queue.push(blocks),
  refuse: (why) => queue.push(new Error(why === "busy" ? "Try later." : "Message exceeds token limit.")),
  lastPrompt: () => lastPrompt,
  // VS Code 1.114 no longer passes a cancellation on once the provider has been called.
  hungUp: async (stall) => stall.release(),
};

const ownChecks: typeof contract = {
  async "tells a model that cannot see that there was an image"() {
    rig.reply(text("Pity."));
    await ask(await rig.connect({ model: "blind" }), { messages: [user("See", pixel)] });
    assert.deepEqual([lastPrompt.images, /An image/.test(lastPrompt.whole)], [0, true]);
  },

  async "doubts a call with no arguments, and reads a spent quota as a refusal"() {
    rig.reply(call("look", {}), call("look", { id: 1 }));
    const { blocks } = await ask(await rig.connect());
    assert.deepEqual(
      blocks.map((block) => "doubt" in block),
      [true, false],
    );
    queue.push(Object.assign(new Error("Spent."), { name: "ChatQuotaExceeded" }));
    await assert.rejects(ask(await rig.connect()), { failure: "refused-request" });
  },

  async "names the models on offer when the chosen one is gone"() {
    const model = await rig.connect({ model: "gone" });
    await assert.rejects(ask(model), { failure: "refused-request", message: /scripted\/sighted/ });
    assert.equal(await model.contextWindow(), undefined);
  },

  async "does not have a refusal retried"() {
    queue.push(vscode.LanguageModelError.NoPermissions("The user said no."));
    await assert.rejects(ask(await rig.connect()), { failure: "refused-request", message: /said no/ });
  },
};

export async function checkEditorModels(): Promise<void> {
  await assert.rejects((await connectEditorModel({})).list(), { message: /no language model/ });
  vscode.lm.registerLanguageModelChatProvider(vendor, provider);

  for (const [promise, check] of Object.entries({ ...contract, ...ownChecks })) {
    console.log(`Checking that it ${promise}`);
    await check(rig);
  }
}
