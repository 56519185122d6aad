// The chat's built page in plain Chromium, served by the built extension. Only the editor between them is a stand-in.
import { join } from "node:path";
import type { Page } from "playwright-core";
import { expect, onTestFinished, vi } from "vitest";
import { cache } from "../../dev/paths.mjs";
import type { ToPage } from "../../src/webview/protocol";
import { chatControls } from "./chat-controls";
import { lastResults } from "./model-server";
import { makeProject, type Project, type ProjectOptions } from "./project";
import { activateExtension, type Kept } from "./stand-in-editor";
import { takeTab, type View } from "./tabs";
import { defaultStyles, themes, variablesOf, type Theme } from "./themes";

/** A project of the test's own, accepted and open on an empty chat. Each worker is a process, so ask only for those you call. */
export async function openChat(options: ProjectOptions = {}) {
  return openChatWindow(await makeProject(options), { accept: true });
}

/** Opens a project as it is. Two windows may have the same one open. An error in the page fails the test. */
export async function openChatWindow(project: Project, { accept = false } = {}) {
  const kept: Kept = { state: new Map(), secrets: new Map() };
  let extension = activateExtension(project, kept);
  onTestFinished(() => extension.deactivate());
  if (accept) await acceptConfiguration(extension);

  const tab = await takeTab();
  const { page } = tab;
  function openView() {
    const opened: View = extension.openView((message) => tab.post(opened, message));
    return opened;
  }
  let view = openView();
  async function loadPage() {
    await tab.show(view);
    await applyTheme(page, "Dark Modern");
    await page.locator("body > *").first().waitFor({ state: "attached" });
  }
  await loadPage();

  const { model } = project;
  return {
    ...project,
    ...chatControls(page),
    page,
    command: (id: string, ...args: unknown[]) => extension.execute(id, ...args),
    showFile: (path: string, text: string) => extension.showFile(path, text),
    setTheme: (theme: Theme) => applyTheme(page, theme),
    /** Waits for a notification that has these words, and gives the latest. */
    notification: (words: string) =>
      vi.waitUntil(() => extension.notifications.findLast(({ message }) => message.includes(words)), 30_000),
    notifications: () => extension.notifications.map(({ message }) => message),
    statusBar: () => [...extension.statusBar].map(({ text }) => text),
    /** The editor's secret storage. */
    secrets: kept.secrets,
    openTabs: () => extension.tabs.size,
    /** Waits for the extension to open a tab in the editor, and shows that in a page of its own. */
    async editorTab() {
      const { connect } = await vi.waitUntil(() => [...extension.tabs].at(-1), 30_000);
      const own = await takeTab();
      const shown: View = connect((message) => own.post(shown, message));
      await own.page.setViewportSize({ width: 940, height: 600 });
      await own.show(shown);
      await applyTheme(own.page, "Dark Modern");
      return {
        ...chatControls(own.page),
        page: own.page,
        setTheme: (theme: Theme) => applyTheme(own.page, theme),
      };
    },
    /** The page starts afresh, and the extension goes on. */
    reloadPage: loadPage,
    /** Both start afresh, as when the window reloads. */
    async reload() {
      await tab.clear();
      await extension.deactivate();
      extension = activateExtension(project, kept);
      view = openView();
      await loadPage();
    },
    /** The texts of the tool results, and all of the messages, in the model's latest request. */
    results: () => lastResults(model.requests.at(-1)).map(({ text }) => text),
    lastRequest: () => JSON.stringify(model.requests.at(-1)?.messages),
    amountsPaid: () => project.refunds().map(({ amount }) => amount),
    /** With SCREENSHOTS set, keeps pictures of the page in both themes, for a person to look at. */
    async photograph(name: string) {
      if (!process.env.SCREENSHOTS) return;
      for (const shade of ["Light", "Dark"] as const) {
        await applyTheme(page, `${shade} Modern`);
        await page.screenshot({
          path: join(cache, "screenshots", `page-${name}-${shade.toLowerCase()}.png`),
        });
      }
    },
  };
}

export type ChatWindow = Awaited<ReturnType<typeof openChatWindow>>;

/** Sends what the page's Accept button sends, from a view that has no page. */
async function acceptConfiguration(extension: ReturnType<typeof activateExtension>) {
  const heard: ToPage[] = [];
  const hear = <Type extends ToPage["type"]>(type: Type) =>
    vi.waitUntil(() => heard.find((each): each is Extract<ToPage, { type: Type }> => each.type === type), {
      timeout: 30_000,
      interval: 5,
    });
  const view = extension.openView((message) => heard.push(message as ToPage));
  view.receive({ type: "ready" });
  const { digest } = (await hear("snapshot")).surroundings.acceptance;
  view.receive({ type: "intent", request: 0, intent: { type: "accept", digest } });
  expect((await hear("handled")).error).toBeUndefined();
  view.close();
}

function applyTheme(page: Page, theme: Theme) {
  return page.evaluate(
    ({ styles, variables, kind }) => {
      const sheet = new CSSStyleSheet();
      sheet.replaceSync(styles);
      document.adoptedStyleSheets = [sheet];
      document.documentElement.style.cssText = variables;
      document.body.dataset.vscodeThemeKind = kind;
      document.body.className = `${kind} vscode-reduce-motion`;
      document.body.classList.toggle("vscode-high-contrast", kind.includes("high-contrast"));
    },
    { styles: defaultStyles, variables: variablesOf(theme), kind: themes[theme] },
  );
}
