// Drives the packaged extension in real VS Code, as a user would.
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { rename } from "node:fs/promises";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { installExtension } from "../../dev/code-server.mjs";
import { cache, vsix } from "../../dev/paths.mjs";
import { createProfile, serveToBrowser, shortcuts, type Profile, type ServerOptions } from "./editor-browser";

export { runInHost } from "./editor-host";

export type Editor = Awaited<ReturnType<typeof startEditor>>;

export interface EditorOptions extends ServerOptions {
  folder: string;
  env?: Record<string, string>;
  /** User settings. */
  settings?: object;
}

const themes = { light: ".monaco-workbench.vs", dark: ".monaco-workbench.vs-dark" };

export async function startEditor({ folder, env, settings, ...options }: EditorOptions) {
  if (!existsSync(vsix)) throw new Error("There is no holdfast.vsix. Run `npm run package` first.");
  const profile = createProfile(env, settings);
  const session = await install(profile)
    .then(() => serveToBrowser(profile, options))
    .catch((error) => {
      profile.remove();
      throw error;
    });
  const stop = () => session.stop().finally(profile.remove);

  /** Another window on the same server, with an extension host of its own. With no path it has no folder. */
  async function newWindow(path?: string) {
    const page = await session.context.newPage();
    await page.goto(path ? session.server.open(path) : `http://${session.server.address}/?ew=true`);
    await untilReady(page);
    return {
      page,
      chat: page.frameLocator("iframe.webview").frameLocator("#active-frame"),
      command: (title: string) => runCommand(page, title),
      async setTheme(theme: keyof typeof themes) {
        const themed = page.locator(themes[theme]);
        if (await themed.isVisible()) return;
        const before = profile.savedSettings();
        await runCommand(page, "Preferences: Toggle between Light/Dark Themes");
        await themed.waitFor();
        // The choice is saved a moment after it shows, and a reload before then would lose it.
        for (let tries = 0; tries < 100 && profile.savedSettings() === before; tries++)
          await page.waitForTimeout(100);
      },
      async reload() {
        await page.reload();
        await untilReady(page);
      },
    };
  }

  try {
    return { ...(await newWindow(folder)), home: profile.home, newWindow, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** The editor installs each package once, and later profiles get a copy of the result. */
async function install({ home, env }: Profile): Promise<void> {
  const installs = join(cache, "installs");
  const digest = createHash("sha256").update(readFileSync(vsix)).digest("hex");
  const kept = join(installs, digest);
  if (!existsSync(kept)) {
    mkdirSync(installs, { recursive: true });
    for (const name of readdirSync(installs))
      if (!name.startsWith(digest)) rmSync(join(installs, name), { recursive: true, force: true });
    const profile = mkdtempSync(`${kept}-`);
    await installExtension({ profile, env, password: undefined, extension: vsix });
    // Another test file may have got there first.
    await rename(profile, kept).catch((error) => existsSync(kept) || Promise.reject(error));
  }
  cpSync(join(kept, "extensions"), join(home, "extensions"), { recursive: true });
}

/** The workbench is drawn well before it knows the extensions' commands. */
async function untilReady(page: Page): Promise<void> {
  await page.waitForFunction(() => performance.getEntriesByName("code/didLoadExtensions").length > 0, null, {
    timeout: 90_000,
    polling: 200,
  });
}

async function runCommand(page: Page, title: string): Promise<void> {
  const shortcut = Object.keys(shortcuts).indexOf(title);
  if (shortcut >= 0) return pressFunctionKey(page, 13 + shortcut);
  await page.bringToFront();
  const palette = page.locator(".quick-input-box input");
  const match = page.locator(".quick-input-list .label-name").getByText(title, { exact: true }).first();
  // The palette closes when a view takes the focus, and lists only the commands known when it opened.
  for (let attempt = 1; ; attempt++) {
    try {
      await page.keyboard.press("F1");
      await palette.fill(`>${title}`, { timeout: 3000 });
      return await match.click({ timeout: 3000 });
    } catch (cause) {
      if (attempt === 5) throw new Error(`The command palette does not offer "${title}".`, { cause });
      if (await palette.isVisible()) await page.keyboard.press("Escape");
    }
  }
}

/** A real key would go to the chat if that had the focus, and reach the workbench some time later. */
async function pressFunctionKey(page: Page, number: number): Promise<void> {
  const isIgnored = await page.evaluate(
    (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", key)),
    { code: `F${number}`, keyCode: 111 + number, bubbles: true, cancelable: true },
  );
  if (isIgnored) throw new Error(`The editor has no command on F${number}.`);
}
