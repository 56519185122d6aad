// Measures a long chat in the packaged extension, in real VS Code: the extension and its page together.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { exchanges, longMessage, writeLongChat } from "../../test/editor/long-chat.mjs";
import { cache, root } from "../paths.mjs";
import { compare, inScratch, interleave, median } from "./parts/rig.mjs";

const rounds = 5;
/** Far enough apart that the page is sent each piece by itself. */
const pause = { type: "hang", wait: () => sleep(40) };

export default async function measureChat() {
  const { startEditor, startModel, stateFolder } = await loadSupport();
  return inScratch(async (scratch) => {
    const folder = join(scratch, "project");
    mkdirSync(join(folder, ".holdfast"), { recursive: true });
    const model = await startModel();
    let editor;
    try {
      editor = await startEditor({
        folder,
        env: { ANTHROPIC_BASE_URL: model.url, ANTHROPIC_API_KEY: model.key },
      });
      const chats = join(stateFolder(join(editor.home, ".holdfast"), folder), "chats");
      return await measure(editor, model, chats);
    } finally {
      await editor?.stop();
      await model.close();
    }
  });
}

async function measure({ page, chat, command }, model, chats) {
  const input = chat.getByRole("textbox", { name: "Message" });
  const inspector = await page.context().newCDPSession(page);
  await inspector.send("Performance.enable", { timeDomain: "threadTicks" });
  let serial = 0;

  async function busyMs() {
    const { metrics } = await inspector.send("Performance.getMetrics");
    return metrics.find(({ name }) => name === "TaskDuration").value * 1000;
  }

  /** Each round opens a chat of its own, so that none is already in memory. */
  async function open() {
    const title = `Long chat ${++serial}`;
    writeLongChat(chats, `long${serial}`, title);
    await command("Holdfast: Show History");
    const entry = chat.getByRole("button", { name: title, exact: true });
    return entry.evaluate(timeInPage, { press: "click", until: `Answer ${exchanges}.` });
  }

  async function stream(isPaced) {
    const until = `End ${++serial}.`;
    const blocks = `${longMessage("Here it is.")}\n\n${until}`
      .split("\n\n")
      .map((text) => ({ type: "text", text }));
    model.reply(isPaced ? blocks.flatMap((block) => [{ ...block, halfway: pause }, pause]) : blocks);
    await input.fill("Go on");
    const before = await busyMs();
    const elapsed = await input.evaluate(timeInPage, { press: "enter", until });
    return isPaced ? (await busyMs()) - before : elapsed;
  }

  /** The first request of a chat also loads the provider and briefs the model, so it is not counted. */
  async function streamBothWays() {
    await stream();
    const elapsed = median([await stream(), await stream(), await stream()]);
    return { elapsed, busy: await stream(true) };
  }

  async function streamIntoEmpty() {
    await command("Holdfast: New Chat");
    await chat.getByText("What needs doing?").waitFor();
    return streamBothWays();
  }

  const times = await interleave(rounds, { empty: streamIntoEmpty, opening: open, long: streamBothWays });
  const against = (name) =>
    compare(...[times.long, times.empty].map((results) => median(results.map((result) => result[name]))));
  return [
    {
      measure: "Opening a chat of 5,000 messages of 4 KB, from the click to the paint",
      value: `${Math.round(median(times.opening))} ms`,
      target: "under 1,000 ms",
    },
    {
      measure: "Streaming a 4 KB reply into it at full speed, from Enter to the paint, against an empty chat",
      value: against("elapsed"),
      target: "under 1.5×",
    },
    {
      measure: "The page's processor time for the same reply in 22 paced pieces, against an empty chat",
      value: against("busy"),
      target: "under 1.5×",
    },
  ];
}

/** Runs in the page, so that the driver's own delays are not counted. Ends once the finished run is painted. */
async function timeInPage(element, { press, until }) {
  const nextFrame = () => new Promise((resolve) => requestAnimationFrame(resolve));
  const isShown = () => {
    const runs = document.querySelector(".runs:not([hidden], .busy)");
    return runs?.lastElementChild?.textContent.includes(until);
  };
  const start = performance.now();
  if (press === "click") element.click();
  else element.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
  while (!isShown()) {
    if (performance.now() - start > 60_000) throw new Error(`"${until}" was never shown.`);
    await nextFrame();
  }
  await nextFrame();
  return performance.now() - start;
}

/** The tests' editor and scripted model are TypeScript, which Node 20 cannot import. */
export async function loadSupport() {
  const outfile = join(cache, "bench", "chat-support.mjs");
  const contents = `export { startEditor } from "./test/support/editor";
    export { startModel } from "./test/support/model-server";
    export { stateFolder } from "./src/app/locations";`;
  // The scripts in dev/ find the repository by their own place, so they stay where they are.
  const leaveScripts = (bundler) =>
    bundler.onResolve({ filter: /\.mjs$/ }, ({ path, resolveDir }) => ({
      path: pathToFileURL(join(resolveDir, path)).href,
      external: true,
    }));
  await build({
    stdin: { contents, resolveDir: root },
    outfile,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    plugins: [{ name: "leave-scripts", setup: leaveScripts }],
  });
  return import(pathToFileURL(outfile).href);
}
