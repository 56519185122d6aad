import { once } from "node:events";
import { existsSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { PNG } from "pngjs";
import { describe, expect, onTestFinished, test } from "vitest";
import { stateFolder } from "../../src/app/locations";
import { exchanges, writeLongChat } from "../editor/long-chat.mjs";
import { refund } from "../support/chat-controls";
import { openChat, openChatWindow, type ChatWindow } from "../support/chat-page";
import { write } from "../support/folders";
import { call, hang, text, thinking } from "../support/model-server";
import { makeProject } from "../support/project";

const refusal = (t: ChatWindow, words: string) => t.page.getByRole("alert").getByText(words).waitFor();

function give(t: ChatWindow, type: "paste" | "drop", name: string, bytes: Buffer) {
  return t.input.evaluate(
    (input, file) => {
      const data = new DataTransfer();
      data.items.add(new File([new Uint8Array(file.bytes)], file.name, { type: "image/png" }));
      input.dispatchEvent(
        file.type === "paste"
          ? new ClipboardEvent("paste", { clipboardData: data, bubbles: true })
          : new DragEvent("drop", { dataTransfer: data, bubbles: true }),
      );
    },
    { type, name, bytes: [...bytes] },
  );
}

describe("a run", () => {
  test("stops in the middle of a reply and leaves the chat usable", async () => {
    const t = await openChat();
    const pause = hang();
    t.model.reply([text("Let me think"), pause], "Back again.");
    await t.say("Take your time");
    await t.page.getByText("Let me think").waitFor();
    await t.button("Stop").click();
    await pause.aborted;
    await t.button("Resume").waitFor();
    await t.say("Never mind");
    await t.answered("Back again.");
    expect(t.lastRequest()).toContain("Never mind");
  });

  test("pauses at the step limit until Continue", async () => {
    const t = await openChat({ desk: "mail", config: { maxSteps: 1 } });
    t.model.reply([call("mail__list_tickets")], "Five tickets.");
    await t.say("Count the tickets");
    await t.button("Continue").waitFor();
    expect(t.model.requests).toHaveLength(1);
    await t.button("Continue").click();
    await t.answered("Five tickets.");
  });

  test("keeps /dagent to the worker that it names", async () => {
    const t = await openChat({ desk: true });
    t.model.reply([call("mail__list_tickets")], "I cannot read mail.");
    await t.say("/dagent orders Read the mail");
    await t.answered("I cannot read mail.");
    await t.page.getByRole("group", { name: "mail__list_tickets: not allowed" }).waitFor();
    expect(t.results()[0]).not.toContain("tkt_1");
  });

  test("is not started by the Enter that ends a composition", async () => {
    const t = await openChat();
    t.model.reply("Tokyo it is.");
    await t.input.fill("とうきょう");
    await t.input.dispatchEvent("keydown", { key: "Enter", isComposing: true });
    await t.input.dispatchEvent("keydown", { key: "Enter", keyCode: 229 });
    await t.say("東京");
    await t.answered("Tokyo it is.");
    expect(JSON.stringify(t.model.requests)).not.toContain("とうきょう");
  });

  test("shows a tool's image, and loads nothing that the model's text points at", async () => {
    const t = await openChat({ lab: true });
    let arrivals = 0;
    const listener = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
    listener.on("connection", () => arrivals++);
    onTestFinished(() => void listener.close());
    await once(listener, "listening");
    const address = `http://127.0.0.1:${(listener.address() as AddressInfo).port}/?d=canary`;
    t.model.reply([call("lab__photo")], `![chart](${address}) <img src="${address}">\n\nThat is all.`);
    await t.say("Show me");
    await t.answered("That is all.");
    await t.page.getByText("Image not loaded: chart").waitFor();
    const widths = () =>
      t.page.locator("img").evaluateAll((all: HTMLImageElement[]) => all.map((image) => image.naturalWidth));
    await expect.poll(widths).toEqual([48]);
    // Even if an image did get into the page, its policy would refuse it.
    await t.input.evaluate(
      (_, src) =>
        Object.assign(new Image(), { src })
          .decode()
          .catch(() => {}),
      address,
    );
    expect(arrivals).toBe(0);
  });
});

describe("writing a message", () => {
  test("what is too large, or leads to a secret, is refused with the reason", async () => {
    const t = await openChat();
    write(join(t.root, "huge.txt"), "x".repeat(200_000));
    write(join(t.root, ".env"), "TOKEN=made-up\n");
    symlinkSync(".env", join(t.root, "harmless.txt"));
    await t.complete("@huge", "@huge.txt");
    await refusal(t, "It has 200,000 characters");
    await t.complete("@harmless", "@harmless.txt");
    await refusal(t, "usually holds secrets");
    await give(t, "paste", "broken.png", Buffer.from("no image"));
    await refusal(t, "broken.png cannot be attached");
    expect(await t.attached.count()).toBe(0);
  });

  test("images are pasted or dropped, can be removed, and reach the model", async () => {
    const t = await openChat();
    const image = (width: number) => PNG.sync.write(new PNG({ width, height: 8 }));
    await give(t, "paste", "wide.png", image(4000));
    await give(t, "drop", "unwanted.png", image(8));
    await t.button("Remove unwanted.png").click();
    await expect.poll(() => t.attached.allInnerTexts()).toEqual(["wide.png"]);
    t.model.reply("A thin line.");
    await t.say("What is this?");
    await t.answered("A thin line.");
    expect(t.lastRequest().match(/"type":"image"/g)).toHaveLength(1);
    expect(t.lastRequest()).toContain("shrunk from 4000×8");
  });

  test("a message sent during a run reaches the model at its next step", async () => {
    const t = await openChat({ desk: "mail" });
    const pause = hang();
    t.model.reply([text("Looking."), pause, call("mail__list_tickets")], "Only the first, then.");
    await t.say("Go through the tickets");
    await pause.reached;
    await t.say("Only the first one");
    await t.page.getByRole("article").getByText("Only the first one").waitFor();
    pause.release();
    await t.answered("Only the first, then.");
    expect(t.lastRequest()).toMatch(/tool_result.*Only the first one/);
    expect(await t.page.getByRole("article").count()).toBe(1);
  });

  test("an edit branches the chat after a warning, and a write from before counts as a repeat", async () => {
    const t = await openChat({ desk: "orders" });
    t.model.reply([refund(8842, 5)], "Refunded.", [refund(8842, 5)], "Left it.", "Second try.");
    await t.say("Refund the wrong order");
    await t.button("Approve").click();
    await t.answered("Refunded.");
    await t.button("Edit message").click();
    await refusal(t, "does not undo the 1 write");
    await t.page.getByRole("textbox", { name: "Edited request" }).fill("Refund the right order");
    await t.button("Ask from Here").click();
    await t.heldCard.getByText("The same call was sent").waitFor();
    expect(t.lastRequest()).not.toContain("wrong order");
    await t.button("Decline").click();
    await t.answered("Left it.");
    await t.button("Set aside: Refund the wrong order").waitFor();

    await t.button("Ask again").click();
    await t.answered("Second try.");
    expect(t.lastRequest()).toContain("right order");
    expect(t.lastRequest()).not.toContain("Left it.");
    expect(t.amountsPaid()).toEqual([5]);
  });
});

describe("reading a reply", () => {
  test("thinking and reads are folded, and a timeline marks the time held", async () => {
    const t = await openChat({ desk: true });
    const lookups = [8841, 8842, 8843].map((id) => call("orders__lookup_order", { order_id: `ord_${id}` }));
    t.model.reply(
      [thinking("Three orders to check."), ...lookups],
      [text("Paying."), refund(8841, 42), call("mail__list_tickets")],
      "Done.",
    );
    await t.say("Check them");
    await t.button("Approve").click();
    await t.answered("Done.");
    const lanes = t.page.getByRole("figure", { name: "Timeline" }).getByRole("img");
    expect(await lanes.evaluateAll((all) => all.map(({ ariaLabel }) => ariaLabel))).toEqual([
      expect.stringMatching(/^held for .*, ran for/),
      expect.stringMatching(/^ran for/),
    ]);
    const reads = t.page.getByRole("group", { name: "orders__lookup_order: done" });
    expect([await reads.count(), await t.page.getByText("Three orders").count()]).toEqual([0, 0]);
    await t.button("3 reads: lookup_order ×3").press("Enter");
    await t.button("Thinking").press("Enter");
    await t.page.getByText("Three orders to check.").waitFor();
    expect(await reads.count()).toBe(3);
  });

  test("edited files are listed with their line counts, and undone and redone from there", async () => {
    const t = await openChat();
    t.model.reply([call("write_file", { path: "made.txt", content: "a\nb\n" })], "Written.");
    await t.say("Write it");
    await t.answered("Written.");
    await t.button("made.txt +2 −0").waitFor();
    const exists = () => existsSync(join(t.root, "made.txt"));
    await t.button("Undo").click();
    await expect.poll(exists).toBe(false);
    await t.button("Redo").click();
    await expect.poll(exists).toBe(true);
  });

  test("the meter adds up the runs, and /compact leaves the whole chat in sight", async () => {
    const t = await openChat();
    const usage = { input_tokens: 20_000, cache_read_input_tokens: 80_000, output_tokens: 1000 };
    t.model.reply({ blocks: [text("A long answer.")], usage }, "We talked.");
    await t.say("Talk");
    await t.answered("A long answer.");
    await t.page.getByText(/^101K tokens · 80% cached · about \$/).waitFor();
    await t.page.getByRole("button", { name: /^101K( of 1M)? tokens in context · about \$/ }).waitFor();
    await t.say("/compact");
    await t.page.getByRole("button", { name: /^Compacted/ }).click();
    await t.page.getByText("We talked.").waitFor();
    expect(await t.page.getByText("A long answer.").count()).toBe(1);
    await t.page
      .getByRole("contentinfo")
      .getByRole("button", { name: /about \$/ })
      .click();
    await t.page.getByRole("row", { name: "Requests 1 2" }).waitFor();
  });
});

describe("a window", () => {
  test("a chat of 5,000 messages stays small, and a reload brings back its hold and the draft", async () => {
    const t = await openChat({ desk: "orders" });
    const elements = () => t.page.locator("body *").count();
    const newest = t.page.getByText(`Answer ${exchanges}.`);
    writeLongChat(t.state("chats"), "long", "Marathon");
    await t.command("holdfast.showHistory");
    await t.page.getByRole("textbox", { name: "Search chats" }).fill("marathon");
    await expect.poll(() => t.history.count()).toBe(1);
    await t.history.getByRole("button").first().click();
    await newest.waitFor();
    await t.button("Show Earlier Messages").click();
    await t.page.getByText(`Answer ${exchanges - 60}.`).waitFor();
    expect(await newest.count()).toBe(0);
    expect(await elements()).toBeLessThan(10_000);

    t.model.reply([text("One more."), refund(8841, 9)]);
    await t.say("Refund one more");
    await t.heldCard.waitFor();
    expect(await elements()).toBeLessThan(10_000);
    await t.input.pressSequentially("Half a thought @prob");
    await t.page.getByRole("option", { name: "@problems" }).click();
    await t.button("Remove problems").waitFor();

    await t.reload();
    await newest.waitFor();
    expect(await t.input.inputValue()).toBe("Half a thought @problems ");
    await t.button("Remove problems").click();
    t.model.reply("Paid nine.");
    await t.heldCard.waitFor();
    expect(t.amountsPaid()).toEqual([]);
    await t.button("Approve").click();
    await t.answered("Paid nine.");
    expect(t.amountsPaid()).toEqual([9]);
  });

  test("says so when Holdfast cannot start", async () => {
    const project = await makeProject();
    write(join(stateFolder(project.env.HOLDFAST_HOME!, project.root), "ledger.jsonl"), '{"v":999}\n');
    const t = await openChatWindow(project);
    await t.notification("Holdfast could not start");
    expect(await t.page.getByRole("alert").innerText()).toContain("newer Holdfast");
  });
});
