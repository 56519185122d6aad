// A throwaway code-server and the headless Chromium that looks at it.
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { chromium } from "playwright-core";
import { findChromium } from "../../dev/chromium.mjs";
import { builtInExtensions, startCodeServer } from "../../dev/code-server.mjs";

const quietSettings = {
  "workbench.startupEditor": "none",
  "workbench.iconTheme": null,
  "workbench.tips.enabled": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.reduceMotion": "on",
  "workbench.enableExperiments": false,
  // Each of these keeps the browser drawing.
  "editor.cursorBlinking": "solid",
  "editor.minimap.enabled": false,
  "editor.stickyScroll.enabled": false,
  // A tooltip that opens where the pointer happens to rest can cover the next thing to click.
  "workbench.hover.delay": 1_000_000,
  "editor.hover.enabled": "off",
  "chat.disableAIFeatures": true,
  "git.enabled": false,
  "extensions.autoCheckUpdates": false,
  "extensions.ignoreRecommendations": true,
  "json.schemaDownload.enable": false,
  // One TypeScript process instead of three.
  "js/ts.tsserver.useSyntaxServer": "never",
  "js/ts.tsserver.automaticTypeAcquisition.enabled": false,
  "remote.autoForwardPorts": false,
  "telemetry.telemetryLevel": "off",
  "security.workspace.trust.startupPrompt": "always",
};

/** The palette is slow, so these of the editor's own commands have the keys from F13 to F19, in this order. */
export const shortcuts = {
  "Notifications: Clear All Notifications": "notifications.clearAll",
  "Notifications: Show Notifications": "notifications.showList",
  "View: Close All Editors": "workbench.action.closeAllEditors",
  "View: Revert and Close Editor": "workbench.action.revertAndCloseActiveEditor",
  "Go to File...": "workbench.action.quickOpen",
};

const keybindings = [
  // The palette opens on a search that finds nothing, since listing every command takes half of its time.
  { key: "f1", command: "workbench.action.quickOpen", args: ">~" },
  ...Object.values(shortcuts).map((command, index) => ({ key: `f${13 + index}`, command })),
];

/** Every window reads all the built-in extensions and starts some, so it gets only those that the tests use. */
const neededExtensions = [
  "javascript",
  "json",
  "json-language-features",
  "log",
  "markdown-basics",
  "node_modules",
  "theme-defaults",
  "typescript-basics",
];

/** The browser has its own copy of every built-in extension. This is what it stores when a user disables all but `kept`. */
function storageWithOnly(kept: string[], origin: string) {
  const disabled = readdirSync(builtInExtensions)
    .filter((folder) => !kept.includes(folder))
    .map((folder) => join(builtInExtensions, folder, "package.json"))
    .filter(existsSync)
    .map((file) => JSON.parse(readFileSync(file, "utf8")))
    .map(({ publisher, name }) => ({ id: `${publisher}.${name}` }));
  const records = [{ key: "extensionsIdentifiers/disabled", value: JSON.stringify(disabled) }];
  const stores = [{ name: "ItemTable", autoIncrement: false, indexes: [], records }];
  const indexedDB = [{ name: "vscode-web-state-db-global", version: 1, stores }];
  return { cookies: [], origins: [{ origin, localStorage: [], indexedDB }] };
}

const browserFlags = [
  // Nothing but loopback can be reached.
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  // A graphics card that is emulated is slower than none.
  "--disable-gpu",
  "--disable-software-rasterizer",
];

/** No test's page lives long enough to repay its optimising. The benchmarks measure an engine as users have it. */
const engineFlags = process.env.VITEST
  ? ["--js-flags=--no-turbofan --no-maglev --no-flush-bytecode --single-threaded-gc --min-semi-space-size=64"]
  : [];

/** The like for code-server, which has a Node of its own. Its extension hosts inherit them. */
const nodeFlags = [
  "--wasm-lazy-compilation",
  "--no-turbofan",
  "--no-flush-bytecode",
  "--single-threaded-gc",
  "--min-semi-space-size=16",
];

export type Profile = ReturnType<typeof createProfile>;

/** A temporary home, with the editor's settings in it and an environment that inherits nothing. */
export function createProfile(env: Record<string, string> = {}, settings: object = {}) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-")));
  const user = join(home, "data", "User");
  mkdirSync(user, { recursive: true });
  writeFileSync(join(user, "settings.json"), JSON.stringify({ ...quietSettings, ...settings }));
  writeFileSync(join(user, "keybindings.json"), JSON.stringify(keybindings));
  const PATH = [dirname(process.execPath), "/usr/bin", "/bin"].join(delimiter);
  return {
    home,
    env: { HOME: home, USERPROFILE: home, PATH, ...env },
    savedSettings: () => readFileSync(join(user, "settings.json"), "utf8"),
    remove: () => rmSync(home, { recursive: true, force: true, maxRetries: 5 }),
  };
}

export function launchBrowser({ env }: Profile) {
  return chromium.launch({ executablePath: findChromium(), env, args: [...browserFlags, ...engineFlags] });
}

export interface ServerOptions {
  /** Leaves Workspace Trust on, so the editor opens with its question. */
  trust?: "ask";
  /** Adds TypeScript's language server, which takes seconds to start. */
  typescript?: boolean;
}

/** A spinner or a blinking caret keeps the browser drawing for as long as a test waits. */
function keepStill() {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync("* { caret-animation: manual } .codicon, .progress-bit { animation: none !important }");
  document.adoptedStyleSheets.push(sheet);
}

export async function serveToBrowser(profile: Profile, options: ServerOptions) {
  const builtIn = join(profile.home, "built-in");
  mkdirSync(builtIn);
  const names = [...neededExtensions, ...(options.typescript ? ["typescript-language-features"] : [])];
  for (const name of names) symlinkSync(join(builtInExtensions, name), join(builtIn, name));
  const server = await startCodeServer({
    profile: profile.home,
    // An empty gallery keeps the editor off the network.
    env: { ...profile.env, EXTENSIONS_GALLERY: "{}" },
    password: undefined,
    port: 0,
    nodeFlags: process.env.VITEST ? nodeFlags : [],
    flags: [
      `--builtin-extensions-dir=${builtIn}`,
      ...(options.trust === "ask" ? [] : ["--disable-workspace-trust"]),
    ],
  });
  try {
    const browser = await launchBrowser(profile);
    const context = await browser.newContext({
      viewport: { width: 1280, height: 800 },
      storageState: storageWithOnly(names, `http://${server.address}`),
      reducedMotion: "reduce",
      // The server would otherwise spend a second compressing the workbench.
      extraHTTPHeaders: { "accept-encoding": "identity" },
    });
    await context.addInitScript(keepStill);
    return { server, context, stop: () => browser.close().finally(server.stop) };
  } catch (error) {
    await server.stop();
    throw error;
  }
}
