// Measures the tab of a review of 10,000 writes in the packaged extension, in real VS Code, with its card open too.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { root } from "../paths.mjs";
import { loadSupport } from "./chat.mjs";
import { inScratch, median } from "./parts/rig.mjs";

const rounds = 9;
const script = `import { tools } from "holdfast";
  export const meta = { description: "Many writes", tools: ["bench__write"] };
  export function run() {
    for (let at = 0; at < 10_000; at++)
      try { tools.bench__write({ n: ((at * 7919) % 10_000) / 100 }); } catch {}
  }`;

export default async function measureReview() {
  const { startEditor } = await loadSupport();
  return inScratch(async (scratch) => {
    const folder = join(scratch, "project");
    const bench = { command: "node", args: [join(root, "dev", "bench", "parts", "worker.mjs")] };
    mkdirSync(join(folder, ".holdfast", "scripts"), { recursive: true });
    writeFileSync(join(folder, ".holdfast", "config.json"), JSON.stringify({ workers: { bench } }));
    writeFileSync(join(folder, ".holdfast", "scripts", "many.ts"), script);
    const editor = await startEditor({ folder });
    try {
      return await measure(editor);
    } finally {
      await editor.stop();
    }
  });
}

async function measure({ page, chat, command }) {
  page.setDefaultTimeout(180_000);
  const button = (frame, name) => frame.getByRole("button", { name, exact: true });
  await command("Holdfast: Review Workspace Configuration");
  await button(chat, "Accept").click();
  await button(chat, "1 worker").waitFor();
  const input = chat.getByRole("textbox", { name: "Message" });
  await input.fill("/many {}");
  await input.press("Enter");
  await button(chat, "Open in a tab").click({ trial: true });

  const start = performance.now();
  await button(chat, "Open in a tab").click();
  const tab = await frameWith(page, ".grid");
  const opening = performance.now() - start;
  await button(tab, "Approve all 10,000").click({ trial: true });

  /** Each round waits for the extension's answer to the last, which would otherwise be counted. */
  async function time(action) {
    const times = [];
    for (let round = 0; round < rounds; round++) {
      times.push(await tab.evaluate(timeInPage, { action, round }));
      await sleep(1000);
    }
    return `${Math.round(median(times))} ms`;
  }

  const row = (what, value, limit) => ({ measure: what, value, target: `under ${limit} ms` });
  return [
    row("Opening the tab of a review of 10,000 writes", `${Math.round(opening)} ms`, "3,000"),
    row("A frame while it scrolls by a screen at a time", await time("scroll"), 34),
    row("A tick, from the key to the paint", await time("tick"), 100),
    row("Sorting it", await time("sort"), 100),
    row("Filtering it", await time("filter"), 100),
  ];
}

async function frameWith(page, selector) {
  for (const end = Date.now() + 60_000; Date.now() < end; await sleep(20)) {
    for (const frame of page.frames())
      if (
        await frame
          .locator(selector)
          .count()
          .catch(() => 0)
      )
        return frame;
  }
  throw new Error("The review's tab never opened.");
}

/** Runs in the page, so that the driver's own delays are not counted. */
async function timeInPage({ action, round }) {
  const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const grid = document.querySelector(".grid");
  const filter = document.querySelector('[aria-label="Filter"]');
  const actions = {
    scroll: () => (grid.scrollTop += grid.clientHeight),
    tick: () => grid.dispatchEvent(new KeyboardEvent("keydown", { key: " " })),
    sort: () => grid.querySelector('[title="Sort by n"]').click(),
    filter() {
      filter.value = String(round);
      filter.dispatchEvent(new Event("input"));
    },
  };
  const repeats = action === "scroll" ? 20 : 1;
  const start = performance.now();
  for (let done = 0; done < repeats; done++) {
    actions[action]();
    await painted();
  }
  return (performance.now() - start) / repeats;
}
