import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { Workspace, type WorkspaceOptions } from "../../src/app/workspace";
import type { Answer } from "../../src/core/approval";
import type { Pin } from "../../src/core/events";
import { callsOf } from "../../src/core/view";
import { repository } from "./folders";
import { lastResults, type Block } from "./model-server";
import { makeProject, type Project, type ProjectOptions } from "./project";

export function until<Value>(check: () => Value) {
  return vi.waitUntil(check, { timeout: 25_000, interval: 10 });
}

/** Opens a project as a window would, in this process. Its configuration counts as accepted unless `acceptOnce` is false. */
export function openWindow(project: Project, options: Partial<WorkspaceOptions> = {}) {
  const { root, env, model } = project;
  const workspace = new Workspace({
    root,
    assets: join(repository, "dist"),
    env,
    isTrusted: () => true,
    modelSettings: async () => ({ baseUrl: model.url, apiKey: model.key }),
    acceptOnce: true,
    ...options,
  });
  onTestFinished(() => workspace.close());
  workspace.start();
  const chat = workspace.chats.latest() ?? workspace.chats.create();
  const { approvals, ledger, grants, records, tools } = workspace.harness;

  async function held(count = 1) {
    await until(() => approvals.pending().length === count);
    return approvals.pending();
  }

  return {
    ...project,
    approvals,
    ledger,
    grants,
    records,
    tools,
    workspace,
    chat,
    held,
    ask: (text = "Go", pin?: Pin) => workspace.ask(chat, text, { pin }),
    call: async (tool: string, args = {}, inChat = chat) =>
      callsOf(await workspace.call(inChat, tool, args))[0]!.result!,
    ready: () => workspace.workers.ready(new AbortController().signal),

    /** Waits for exactly one held call, and answers it. */
    async answer(answer: Answer = { kind: "approve" }) {
      const [hold] = await held();
      expect(approvals.answer(hold!.id, answer)).toBe(true);
      return hold!;
    },

    /** One run in which the model makes these replies and then ends. Gives the results that it received. */
    async steps(...replies: Block[][]) {
      const first = model.requests.length + 1;
      model.reply(...replies, "Done.");
      const run = await workspace.ask(chat, "Go");
      expect(run.ending).toEqual({ status: "finished" });
      return model.requests.slice(first).flatMap(lastResults);
    },

    verdicts: () => callsOf(chat.view.runs.at(-1)!).map(({ result }) => result?.verdict),

    /** The worst form of most faults is a chat that never works again. */
    async expectUsable() {
      model.reply("Still here.");
      expect((await workspace.ask(chat, "Are you there?")).answer).toBe("Still here.");
    },
  };
}

export async function openWorkspace(project: ProjectOptions = {}, options: Partial<WorkspaceOptions> = {}) {
  return openWindow(await makeProject(project), options);
}
