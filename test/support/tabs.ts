// Tabs of one Chromium, which tests take in turn: a used tab loads a page for a fraction of what a new one costs.
import { once } from "node:events";
import { readFile } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { basename, extname, join } from "node:path";
import type { Browser } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { cache } from "../../dev/paths.mjs";
import { createProfile, launchBrowser } from "./editor-browser";
import { repository } from "./folders";

/** The extension's end of a page. */
export interface View {
  html: string;
  receive(message: unknown): void;
}

const types: Record<string, string> = { ".css": "text/css", ".js": "text/javascript" };
const viewport = { width: 300, height: 740 };
const spare: Awaited<ReturnType<typeof openTab>>[] = [];
let browser: Promise<Browser> | undefined;

/**
 * A blank tab until the test ends. An error in its page fails the test.
 * Its size and pointer are put back. After any other change that outlasts a page, such as a route, close it.
 */
export async function takeTab() {
  const tab = spare.pop() ?? (await openTab());
  const { page } = tab;
  const faults: Error[] = [];
  page.on("pageerror", (error) => faults.push(error));
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail" && !page.isClosed()) {
      await page.screenshot({ path: join(cache, "failures", `${task.name.replace(/\W+/g, "-")}.png`) });
      await page.close();
    }
    if (!page.isClosed()) {
      await page.mouse.move(0, 0);
      await tab.clear();
      await page.setViewportSize(viewport);
      page.removeAllListeners("pageerror");
      spare.push(tab);
    }
    expect(faults).toEqual([]);
  });
  return tab;
}

function startBrowser() {
  const profile = createProfile();
  // The browser serves every file that this process runs. Playwright ends it on exit, and vitest only sends a signal.
  process.once("SIGTERM", () => process.exit());
  process.once("exit", profile.remove);
  return launchBrowser(profile);
}

async function openTab() {
  const page = await (await (browser ??= startBrowser())).newPage({ viewport, reducedMotion: "reduce" });
  page.setDefaultTimeout(30_000);
  let shown: View | undefined;

  const server = createServer(({ url = "" }, response) => {
    const name = basename(url.split("?")[0]!);
    if (!name) return void response.setHeader("content-type", "text/html").end(shown?.html);
    response.setHeader("content-type", types[extname(name)] ?? "application/octet-stream");
    response.setHeader("cache-control", "max-age=3600");
    readFile(join(repository, "dist", name), (_missing, bytes) => response.end(bytes));
  }).listen(0, "127.0.0.1");
  await once(server.unref(), "listening");

  // Playwright's own `exposeFunction` and `evaluate` take several exchanges with the browser for each message.
  const devTools = await page.context().newCDPSession(page);
  await devTools.send("Runtime.enable");
  await devTools.send("Runtime.addBinding", { name: "toExtension" });
  devTools.on("Runtime.bindingCalled", ({ payload }) => shown?.receive(JSON.parse(payload)));
  await page.addInitScript(
    "acquireVsCodeApi = () => ({ postMessage: (message) => toExtension(JSON.stringify(message)) })",
  );

  return {
    page,
    async show(view: View) {
      shown = view;
      await page.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
    },
    async clear() {
      await page.goto("about:blank");
      shown = undefined;
    },
    /** As in the editor, a message is JSON, and is lost if its page is not there. */
    post(from: View, message: unknown) {
      if (from !== shown) return;
      const expression = `postMessage(JSON.parse(${JSON.stringify(JSON.stringify(message))}))`;
      devTools.send("Runtime.evaluate", { expression }).catch(() => {});
    },
  };
}
