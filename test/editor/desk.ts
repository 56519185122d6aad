// The example's support desk in a real editor, with a scripted model behind it.
import {
  cpSync,
  existsSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Frame, FrameLocator } from "playwright-core";
import type { TestContext } from "vitest";
import { cache, root } from "../../dev/paths.mjs";
import { chatControls } from "../support/chat-controls";
import { startEditor, type EditorOptions } from "../support/editor";
import { startModel } from "../support/model-server";

export type Desk = Awaited<ReturnType<typeof openDesk>>;

/** With `quick`, its workers start from the bundles that bundle-workers.ts makes. */
export function copyExample({ quick = false } = {}) {
  const base = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-desk-")));
  const folder = join(base, "support desk");
  const data = join(base, "data");
  cpSync(join(root, "example"), folder, { recursive: true });
  cpSync(join(root, "test", "editor", "lab-worker.mjs"), join(folder, "workers", "lab-worker.mjs"));
  symlinkSync(join(root, "node_modules"), join(base, "node_modules"));
  const worker = (name: string, description: string) => ({
    command: "node",
    args: [quick ? join(cache, "workers", `${name}.mjs`) : `workers/${name}.mjs`],
    env: { DESK_DATA: data },
    description,
  });
  const workers = {
    orders: worker("orders", "Orders and refunds"),
    mail: worker("mail", "The support inbox"),
  };
  const configFile = join(folder, ".holdfast", "config.json");

  /** In one step, since the editor might otherwise find the file empty, and so without workers. */
  function saveConfiguration(text: string) {
    writeFileSync(join(base, "config.json"), text);
    renameSync(join(base, "config.json"), configFile);
  }

  function configure({ lab = false, ...rest }: { lab?: boolean; [key: string]: unknown } = {}) {
    const all = lab ? { ...workers, lab: worker("lab-worker", "Awkward tools") } : workers;
    saveConfiguration(JSON.stringify({ workers: all, ...rest }, null, 2));
  }

  /** What the workers themselves wrote down. */
  function records(name: "refunds" | "sent" | "starts" | "launches"): Record<string, unknown>[] {
    const file = join(data, `${name}.jsonl`);
    const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n") : [];
    return lines.filter(Boolean).map((line) => JSON.parse(line));
  }

  configure({ lab: true });
  return {
    base,
    folder,
    configFile,
    configure,
    saveConfiguration,
    records,
    forgetRecords: () => rmSync(data, { recursive: true, force: true }),
    remove: () => rmSync(base, { recursive: true, force: true }),
  };
}

type DeskOptions = Omit<EditorOptions, "folder" | "env"> & { withKey: boolean; quick?: boolean };

export async function openDesk({ withKey, quick, ...options }: DeskOptions) {
  const example = copyExample({ quick });
  const model = await startModel();
  const env = { ANTHROPIC_BASE_URL: model.url, ...(withKey && { ANTHROPIC_API_KEY: model.key }) };
  const editor = await startEditor({ folder: example.folder, env, ...options });
  const { page } = editor;
  let chat: FrameLocator | Frame = editor.chat;
  page.setDefaultTimeout(30_000);
  return {
    ...example,
    ...editor,
    model,
    chat: chat as FrameLocator | Frame,
    ...chatControls(chat),
    /**
     * Once the chat is open, spares every later step the search through two frames, which is most of its cost.
     * After a reload it has to be called again.
     */
    async findChat() {
      const input = await chatControls(editor.chat).input.elementHandle();
      chat = (await input!.ownerFrame())!;
      Object.assign(this, { chat }, chatControls(chat));
    },
    notification: (text: string | RegExp) =>
      page.locator(".notification-list-item").filter({ hasText: text }),
    statusItem: (text: string) => page.locator(".statusbar-item:visible").filter({ hasText: text }),
    row: (name: string | RegExp) => page.getByRole("treeitem", { name }),
    /** Answers the editor's input box or quick pick that has this title. */
    async answerBox(title: string, text: string) {
      await page.locator(".quick-input-title").getByText(title).waitFor();
      await page.locator(".quick-input-box input").fill(text);
      await page.keyboard.press("Enter");
    },
    async pick(label: string) {
      await page.locator(".quick-input-list .label-name").getByText(label, { exact: true }).click();
    },
    /** With SCREENSHOTS set, keeps pictures of the window in both themes, for a person to look at. */
    async photograph(name: string) {
      if (!process.env.SCREENSHOTS) return;
      for (const theme of ["dark", "light"] as const) {
        await editor.setTheme(theme);
        await chat.locator(`body.vscode-${theme}`).waitFor();
        await page.screenshot({ path: join(cache, "screenshots", `chat-${name}-${theme}.png`) });
      }
    },
    /** Keeps what the editor showed when a test failed. */
    async photographFailure({ task }: TestContext) {
      if (task.result?.state !== "fail") return;
      await page.screenshot({ path: join(cache, "failures", `${task.name.replace(/\W+/g, "-")}.png`) });
    },
    async close() {
      await editor.stop();
      await model.close();
      example.remove();
    },
  };
}
