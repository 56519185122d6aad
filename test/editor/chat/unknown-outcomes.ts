import { beforeEach, describe, expect, test } from "vitest";
import { call } from "../../support/model-server";
import { desk, lastRequest, startAfresh } from "../shared-desk";

describe("a write with an unknown outcome", () => {
  beforeEach(startAfresh);

  async function launch() {
    await desk.say("Launch it");
    await desk.button("Approve").click();
    await expect.poll(() => desk.records("launches")).toHaveLength(1);
  }

  test("warns on the next attempt, and is settled from the ledger", async () => {
    desk.model.reply([call("lab__launch")], [call("lab__launch")], "Left alone.");
    await launch();
    await desk.button("Stop").click();
    await desk.button("Resume").click();
    await desk.heldCard.getByText("nobody knows whether it took effect").waitFor();
    await desk.button("Decline").click();
    await desk.answered("Left alone.");

    await desk.command("Notifications: Clear All Notifications");
    await desk.statusItem("1 unknown outcome").click();
    const entry = desk.row(/^lab__launch, outcome unknown.*approved by \S+.*Launch it/);
    await entry.hover();
    await entry.getByRole("button", { name: "It did not" }).click();
    await desk.chat.getByRole("group", { name: "lab__launch: it did not happen" }).waitFor();
    await desk.row(/^lab__launch, settled: it did not happen/).waitFor();
    expect(desk.records("launches")).toHaveLength(1);
  });

  test("survives a reload with the draft, is settled and corrected on its card, and is not sent again on Resume", async () => {
    desk.model.reply(
      [call("todo", { action: "add", task: "Launch once" }), call("lab__launch")],
      "Carried on.",
    );
    await launch();
    await desk.input.pressSequentially("Half a thought ");
    await desk.complete("@prob", "@problems");
    await desk.button("Remove problems").waitFor();
    await desk.reload();
    await desk.findChat();
    await desk.chat.getByRole("group", { name: "lab__launch: outcome unknown" }).waitFor();
    expect(await desk.input.inputValue()).toBe("Half a thought @problems ");
    await desk.button("Remove problems").click();
    await desk.row("Launch once").waitFor();
    await desk.button("It did not").click();
    await desk.button("Correct this: it happened").waitFor();
    await desk.photograph("settled");
    await desk.button("Correct this: it happened").click();
    await desk.chat.getByRole("group", { name: "lab__launch: it happened" }).waitFor();
    await desk.button("Resume").click();
    await desk.answered("Carried on.");
    expect(lastRequest()).toContain("did take effect");
    expect(desk.records("launches")).toHaveLength(1);
  });
});
