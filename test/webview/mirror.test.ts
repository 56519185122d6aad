// The extension's feed and the page's mirror, joined by a line that can lose messages.
import { expect, onTestFinished, test } from "vitest";
import type { RunEvent, RunEventBody } from "../../src/core/events";
import { applyEvent, callsOf, type ChatView, type RunView } from "../../src/core/view";
import { Feed } from "../../src/editor/chat/feed";
import { chatSpend } from "../../src/webview/spend-summary";
import { Mirror } from "../../src/webview/mirror";
import type { Patch, ChatSnapshot } from "../../src/webview/protocol";

const surroundings = {
  model: { provider: "anthropic", address: "" } as const,
  gateWarnings: [],
  jobs: [],
  heldElsewhere: 0,
  attached: [],
  trusted: true,
  acceptance: { digest: "", items: [] },
  workers: [],
};

function connect() {
  const view: ChatView = { runs: [] };
  const line: (ChatSnapshot | Patch)[] = [];
  const source = {
    chat: () => ({ view, isRunningHere: true }),
    surroundings: () => surroundings,
    holds: () => [],
    waiting: () => ({}),
    draft: () => "",
    settlements: () => [],
  };
  const feed = new Feed(source, (message) => line.push(structuredClone(message)));
  const mirror = new Mirror(
    () => feed.sendSnapshot(),
    () => true,
  );
  onTestFinished(() => feed.discard());

  function emit(run: string, body: RunEventBody) {
    const event: RunEvent = { ...body, run, at: 1 };
    applyEvent(view, event);
    feed.add(event);
  }
  function stream(text: string) {
    emit("new", { type: "streamed", kind: "text", text });
    feed.flush();
  }
  function deliver() {
    const delivered = [];
    for (let message; (message = line.shift()); delivered.push(message.type)) mirror.take(message);
    return delivered;
  }

  for (const run of ["old", "new"])
    emit(run, { type: "run-started", kind: "model", text: `The ${run} request` });
  feed.sendSnapshot();
  /** One request and a reply of 4 KB. */
  function exchange(run: string) {
    emit(run, { type: "run-started", kind: "model", text: run });
    emit(run, { type: "metered", usage: { input: 1, cacheRead: 0, cacheWrite: 0, output: 1 } });
    emit(run, { type: "replied", blocks: [{ type: "text", text: "word ".repeat(800) }], final: true });
    emit(run, { type: "run-ended", status: "finished" });
  }
  return { view, line, feed, mirror, emit, exchange, stream, deliver };
}

test("events that a snapshot already holds are not applied again", () => {
  const { view, mirror, stream, deliver } = connect();
  stream("a");
  expect(deliver()).toEqual(["snapshot", "patch"]);
  expect(mirror.state?.excerpt.view).toEqual(view);
});

test("a patch carries, and marks for redrawing, only what changed", () => {
  const { line, mirror, stream, deliver } = connect();
  deliver();
  stream("a");
  expect(JSON.stringify(line)).not.toMatch(/request|acceptance/);
  deliver();
  expect([...(mirror.state?.revisions.keys() ?? [])]).toEqual(["new"]);
});

test("a lost patch is made good by one new snapshot", () => {
  const { view, line, mirror, stream, deliver } = connect();
  deliver();
  for (const text of ["a", "b", "c"]) stream(text);
  line.shift();
  expect(deliver()).toEqual(["patch", "patch", "snapshot"]);
  stream("d");
  deliver();
  expect(mirror.state?.excerpt.view).toEqual(view);
});

test("the page stays small however long the chat grows, and its meter still counts it all", () => {
  const { line, feed, mirror, exchange, deliver } = connect();
  for (let run = 0; run < 2500; run++) {
    exchange(`run ${run}`);
    feed.flush();
    deliver();
    expect(mirror.state?.excerpt.view.runs.length).toBeLessThan(200);
  }
  expect(chatSpend(mirror.state!.excerpt).requests).toBe(2500);
  feed.sendSnapshot();
  expect(JSON.stringify(line).length).toBeLessThan(300_000);
});

test("turning back shows every message once, also from the middle of a long run", () => {
  const { feed, mirror, emit, exchange, deliver } = connect();
  const notices = Array.from({ length: 333 }, (_, index) => `notice ${index}`);
  for (const text of notices) emit("new", { type: "notice", text });
  for (let run = 0; run < 120; run++) exchange(`run ${run}`);
  const seen: RunView[] = [];
  for (feed.turn("latest"); deliver().length > 0;) {
    const { view, hasEarlier } = mirror.state!.excerpt;
    expect(chatSpend(mirror.state!.excerpt).requests).toBe(120);
    seen.unshift(...view.runs);
    if (hasEarlier) feed.turn("earlier");
  }
  expect(new Set(seen.map(({ id }) => id)).size).toBe(122);
  const items = seen.flatMap((run) => run.items);
  expect(items.flatMap((item) => (item.type === "notice" ? item.text : []))).toEqual(notices);
  expect(items).toHaveLength(333 + 120);

  exchange("another");
  feed.flush();
  deliver();
  expect(mirror.state?.excerpt).toMatchObject({ hasLater: false });
  expect(mirror.state?.excerpt.view.runs.at(-1)?.ending?.status).toBe("finished");
});

test("a call that still waits is kept, however much has come after it", () => {
  const { feed, mirror, emit, deliver } = connect();
  emit("new", { type: "call-asked", call: "waiting", tool: "a", args: {} });
  for (let index = 0; index < 500; index++) emit("new", { type: "notice", text: "More." });
  feed.sendSnapshot();
  deliver();
  const [run] = mirror.state!.excerpt.view.runs;
  expect([run?.items.length, callsOf(run!)[0]?.id]).toEqual([101, "waiting"]);
});
