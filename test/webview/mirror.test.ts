// The extension's feed and the page's mirror, joined by a line that can lose messages.
import { expect, onTestFinished, test } from "vitest";
import type { RunEvent, RunEventBody } from "../../src/core/events";
import { applyEvent, type ChatView } from "../../src/core/view";
import { Feed } from "../../src/editor/chat/feed";
import { Mirror } from "../../src/webview/mirror";
import type { Patch, Snapshot } from "../../src/webview/protocol";

const surroundings = {
  model: "m",
  hasKey: true,
  trusted: true,
  acceptance: { digest: "", items: [] },
  workers: [],
};

function connect() {
  const view: ChatView = { runs: [] };
  const line: (Snapshot | Patch)[] = [];
  const source = { chat: () => ({ view, isRunningHere: true }), surroundings: () => surroundings };
  const feed = new Feed(source, (message) => line.push(structuredClone(message)));
  const mirror = new Mirror(() => feed.sendSnapshot());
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
  return { view, line, mirror, stream, deliver };
}

test("events that a snapshot already holds are not applied again", () => {
  const { view, mirror, stream, deliver } = connect();
  stream("a");
  expect(deliver()).toEqual(["snapshot", "patch"]);
  expect(mirror.state?.view).toEqual(view);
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
  expect(mirror.state?.view).toEqual(view);
});
