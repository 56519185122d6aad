import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { refund } from "../support/chat-controls";
import { openChat, openChatWindow } from "../support/chat-page";
import { holdfast, holdfastOnTerminal } from "../support/cli";
import { readLines, repository, write } from "../support/folders";
import { call } from "../support/model-server";
import { connect } from "../support/served";

describe("a held call", () => {
  test("runs with the arguments as edited, once they fit", async () => {
    const t = await openChat({ desk: "orders" });
    t.model.reply([refund(8841, 40)], "Refunded.");
    await t.say("Refund it");
    await t.button("Edit arguments").click();
    await t.button("Show JSON").click();
    const editor = t.page.getByRole("textbox", { name: "Arguments" });
    const proposed = await editor.inputValue();
    await editor.fill(proposed.replace("40", '"17"'));
    await t.heldCard.getByRole("alert").getByText("amount").waitFor();
    await editor.fill(proposed.replace("40", "17"));
    await t.button("Approve").click();
    await t.answered("Refunded.");
    expect(t.amountsPaid()).toEqual([17]);
    expect(t.results()[0]).toMatch(/\b17\b/);
  });

  test("keeps its tick and its edit wherever the user goes, and no notification sends anything else", async () => {
    const t = await openChat({ desk: true });
    const mail = call("mail__send", { to: "a@example.com", subject: "Sorry", body: "It was late." });
    t.model.reply([refund(8841, 42), refund(8842, 46), refund(8843, 12), mail], "Two of three.");
    const tick = (name: string) => t.page.getByRole("checkbox", { name });
    const openRow = (index: number) => t.button("Edit or answer this call alone").nth(index).click();
    const editor = t.page.getByRole("textbox", { name: "Arguments" });
    await t.say("Refund them and write");
    const toast = await t.notification("Review 4 calls");
    expect(toast.buttons).toEqual(["Review"]);
    toast.press("Review");
    await tick("ord_8841").uncheck();
    await t.page.getByRole("textbox", { name: "Reason for declining" }).pressSequentially("Paid before");
    await openRow(1);
    await t.button("Edit arguments").click();
    await t.button("Show JSON").click();
    const proposed = await editor.inputValue();
    await editor.fill(proposed.replace("46", "5,"));
    await t.button("Back to the list").click();
    await t.page.getByText("This edit cannot be sent").waitFor();
    expect(await t.button("Approve 3, decline 1").isDisabled()).toBe(true);
    await t.photograph("faulty-edit");
    await openRow(1);
    expect(await editor.inputValue()).toContain("5,,");
    await editor.fill(proposed.replace("46", "5"));
    await t.button("Back to the list").click();

    await t.command("holdfast.newChat");
    await t.button("Go There").click();
    await t.reloadPage();
    await t.page.getByText("EDITED").waitFor();
    await t.photograph("review");
    await openRow(2);
    await t.button("Approve").click();
    await t.button("Approve 2, decline 1").click();
    await t.answered("Two of three.");
    expect([t.amountsPaid(), readLines(join(t.data, "sent.jsonl")).length]).toEqual([[5, 12], 1]);
    expect(t.results()[0]).toMatch(/declined.*Paid before/);
  });

  test("stays unticked when its neighbour is approved alone, and ignores a click as its card appears", async () => {
    const t = await openChat({ desk: "orders" });
    t.model.reply([refund(8841, 1), refund(8842, 2)], "One of two.");
    await t.say("Refund them");
    await t.page.getByRole("checkbox", { name: "ord_8842" }).uncheck();
    await t.button("Edit or answer this call alone").first().click();
    await t.page.locator("main").evaluate((main) => {
      const observer = new MutationObserver(() => {
        const button = Array.from(main.querySelectorAll("button")).find(
          (each) => each.textContent === "Approve anyway",
        );
        if (button) observer.disconnect();
        button?.click();
      });
      observer.observe(main, { childList: true, subtree: true });
    });
    await t.button("Approve").click();
    await t.heldCard.getByText("You unticked this call").waitFor();
    await t.photograph("unticked-alone");
    await t.button("Decline").click();
    await t.answered("One of two.");
    expect(t.amountsPaid()).toEqual([1]);
  });

  test("starts unticked if it joins an open review", async () => {
    const t = await openChat({ desk: "orders" });
    const edit = (path: string) => call("write_file", { path, content: "text\n" });
    t.model.reply([edit(".gitattributes"), edit(".gitmodules"), refund(8841, 1)], "Only the refund.");
    await t.say("Do all three");
    await t.button("Edit or answer this call alone").first().click();
    await t.button("Decline").click();
    await t.page.getByText("Joined after this review opened").waitFor();
    await t.photograph("late-row");
    await t.button("Approve 1, decline 1").click();
    await t.answered("Only the refund.");
    expect([t.amountsPaid(), existsSync(join(t.root, ".gitmodules"))]).toEqual([[1], false]);
  });

  test("says that declining it ends its script, and promises no write after it", async () => {
    const t = await openChat({ desk: "orders" });
    const code = `import { tools } from "holdfast";
      export function run() {
        for (const amount of [1, 2, 3, 4]) tools.orders__issue_refund({ order_id: "ord_8841", amount, reason: "late" });
      }`;
    t.model.reply([call("run_code", { code })], "It ended.");
    await t.say("Refund in parts");
    await t.page.getByText("Declining a write ends this script").waitFor();
    await t.page.getByRole("checkbox", { name: '"amount":2' }).uncheck();
    await t.photograph("script-ends");
    await t.button("Approve 1, decline 3").click();
    await t.answered("It ended.");
    expect(t.amountsPaid()).toEqual([1]);
  });

  test("can grant its tool to one chat, and let it repeat there", async () => {
    const t = await openChat({ desk: "orders" });
    const again = () => [refund(8841, 1)];
    t.model.reply(again(), again(), again(), "Paid thrice.", again());
    await t.say("Refund it three times");
    await t.button("Always allow…").click();
    await t.page.getByRole("checkbox", { name: "Let it repeat without asking" }).check();
    await t.button("In this chat").click();
    await t.answered("Paid thrice.");
    expect(t.amountsPaid()).toEqual([1, 1, 1]);

    await t.command("holdfast.newChat");
    await t.say("And here");
    await t.heldCard.waitFor();
    expect(t.amountsPaid()).toEqual([1, 1, 1]);
  });

  test("is declined if it is unticked when its tool is always allowed", async () => {
    const t = await openChat({ desk: "orders" });
    t.model.reply([refund(8841, 1), refund(8842, 2), refund(8843, 3)], "Two of three.");
    await t.say("Refund them");
    await t.page.getByRole("checkbox", { name: "ord_8842" }).uncheck();
    await t.button("Edit or answer this call alone").first().click();
    await t.button("Always allow…").click();
    await t.photograph("grant-in-review");
    await t.button("In this chat").click();
    await t.answered("Two of three.");
    expect(t.amountsPaid()).toEqual([1, 3]);
  });

  test("can grant the host that a read would reach", async () => {
    const t = await openChat({ lab: true });
    const photograph = (page: string) => [call("lab__photo", { url: `https://pictures.example/${page}` })];
    t.model.reply(photograph("a?q=notes"), photograph("b"), "Seen both.");
    await t.say("Look at the pictures");
    await t.button("Always allow…").click();
    const terms = t.page.getByRole("group", { name: "Always allow" });
    expect(await terms.innerText()).toContain("reads of addresses on pictures.example");
    await t.photograph("grant-host");
    await t.button("In this chat").click();
    await t.answered("Seen both.");
  });
});

describe("a hold that lasts", () => {
  const park = ["--on-hold", "park"];

  test("is back after a reload with its tick, its edit and its secret, and its answer carries the run on", async () => {
    const t = await openChat({ desk: "orders" });
    const secret = "q7Zr2LmX9vKp4TnB8wYc";
    write(join(t.root, ".env"), `API_TOKEN=${secret}\n`);
    t.model.reply([refund(8841, 1), refund(8842, 2), refund(8843, 3, secret)], "Two of three.");
    await t.say("Refund them");
    await t.page.getByRole("checkbox", { name: "ord_8841" }).uncheck();
    await t.button("Edit or answer this call alone").nth(1).click();
    await t.button("Edit arguments").click();
    await t.page.getByRole("textbox", { name: "amount" }).fill("7");
    await t.button("Back to the list").click();
    await t.page.getByText("EDITED").waitFor();

    await t.reload();
    expect((await t.notification("Review 3 held calls")).buttons).toEqual(["Review"]);
    await t.page.getByText("your answer carries it on").waitFor();
    await t.page.getByRole("checkbox", { name: secret }).waitFor();
    await t.photograph("after-reload");
    await t.button("Approve 2, decline 1").click();
    await t.answered("Two of three.");
    expect(t.refunds()).toMatchObject([{ amount: 7 }, { amount: 3, reason: secret }]);
  });

  test("is a script's review too, which another window ticks and answers", async () => {
    const t = await openChat({ desk: "orders" });
    const code = `import { tools } from "holdfast";
      export function run() {
        for (const amount of [1, 2, 3]) tools.orders__issue_refund({ order_id: "ord_8841", amount, reason: "late" });
      }`;
    t.model.reply([call("run_code", { code })], "It ended.");
    await t.say("Refund in parts");
    await t.button("Approve all 3").waitFor();
    const other = await openChatWindow(t);
    await other.page.getByText("Asked by a chat in another window").waitFor();
    await other.page.getByRole("checkbox", { name: '"amount":3' }).uncheck();
    await t.button("Approve 2, decline 1").waitFor();
    await t.reload();
    await other.page.getByText("your answer carries it on").waitFor();
    await t.photograph("script-after-reload");
    await other.button("Approve 2, decline 1").click();
    await t.answered("It ended.");
    expect(t.amountsPaid()).toEqual([1, 2]);
  });

  test("is answered from any window while its own waits, and a late click says that it did nothing", async () => {
    const t = await openChat({ desk: "orders" });
    const other = await openChatWindow(t);
    t.model.reply([refund(8841, 42)], "Refunded.");
    await t.say("Refund it");
    const toast = await other.notification("from a chat in another window");
    await other.button("Go There").click();
    expect(await other.button("Dismiss").count()).toBe(0);
    const own = await t.notification("Approve orders__issue_refund");
    expect([toast.isPutAway, own.isPutAway]).toEqual([undefined, undefined]);
    await other.button("Approve").click();
    await t.answered("Refunded.");
    toast.press("Decline");
    own.press("Review");
    for (const window of [t, other]) await window.notification("your click did nothing");
    expect(t.amountsPaid()).toEqual([42]);
  });

  test("is listed for a command, which sends what was approved when it is run again", async () => {
    const t = await openChat({ desk: "orders" });
    for (const file of [".holdfast/scripts/refund_late.ts", ".holdfast/guards/refund_limit.ts"])
      cpSync(join(repository, "example", file), join(t.root, file));
    const nightly = () => holdfast(t, "script", "refund_late", '{"days":3}', "--trust", ...park);
    await nightly();
    await holdfast(t, "call", "write_file", '{"path":".gitmodules","content":"new line"}', ...park);
    await t.page.getByText("36 calls held outside this chat").waitFor();
    await t.button("Go There").click();
    await t.heldCard.getByText("+new line").waitFor();
    await t.page.getByText("Asked by the script refund_late on a command line").waitFor();
    await t.photograph("parked");
    await t.heldCard.getByRole("button", { name: "Dismiss" }).click();
    await t.heldCard.waitFor({ state: "detached" });
    for (const row of [2, 30]) await t.page.getByRole("checkbox").nth(row).uncheck();
    await t.button("Approve 33, decline 2").click();
    await t.notification("Nothing is sent yet");
    await t.page.getByText("No call is waiting").waitFor();
    expect(t.refunds()).toEqual([]);
    expect((await nightly()).status).toBe(0);
    expect(t.refunds()).toHaveLength(33);
  });

  test("carries a window's chat on once `holdfast review` has answered it", async () => {
    const t = await openChat({ desk: "orders" });
    t.model.reply([refund(8841, 42)], "Refunded.");
    await t.say("Refund it");
    await t.button("Approve").waitFor();
    await t.reload();
    await t.page.getByText("your answer carries it on").waitFor();
    const review = holdfastOnTerminal(t, "review");
    await expect.poll(() => review.output.stdout).toMatch(/y: approve[^]*> /);
    review.child.stdin.write("y\r");
    await t.answered("Refunded.");
    expect([(await review).status, t.amountsPaid()]).toEqual([0, [42]]);
  });

  test("is a served agent's too, and is sent only while that agent asks", async () => {
    const t = await openChat({ desk: "orders" });
    const args = (amount: number) => ({ order_id: "ord_8841", amount, reason: "late" });
    const first = await connect(t, { name: "Claude Code" });
    const paid = first.call("orders__issue_refund", args(1));
    await t.button("Go There").click();
    await t.page.getByText("Asked by the agent Claude Code").waitFor();
    await t.photograph("served");
    await t.button("Approve").click();
    expect((await paid).isError).toBeUndefined();

    first.call("orders__issue_refund", args(2)).catch(() => {});
    await t.heldCard.getByText("2", { exact: true }).waitFor();
    await first.leave();
    await t.page.getByText("if the agent asks again").waitFor();
    await t.photograph("served-gone");
    await t.button("Approve").click();
    await t.notification("Nothing is sent yet");
    const second = await connect(t, { name: "Claude Code" });
    expect(t.amountsPaid()).toEqual([1]);
    await second.call("orders__issue_refund", args(2));
    expect(t.amountsPaid()).toEqual([1, 2]);
  });

  test("leaves a command line's chat for --continue", async () => {
    const t = await openChat({ desk: "orders" });
    t.model.reply([refund(8841, 42)], "Refunded.");
    await holdfast(t, "run", "Refund it", ...park);
    await t.button("Go There").click();
    await t.heldCard.getByText("holdfast run --continue").waitFor();
    await t.photograph("parked-chat");
    await t.button("Approve").click();
    await t.button("Continue").waitFor();
    expect((await holdfast(t, "run", "--continue")).stdout).toBe("Refunded.\n");
    expect(t.amountsPaid()).toEqual([42]);
  });
});

describe("a write with an unknown outcome", () => {
  test("can be settled and corrected on its retry's card, which stays held, after a reload too", async () => {
    const t = await openChat({ lab: true });
    const launches = () => readLines(join(t.data, "launches.jsonl"));
    t.model.reply([call("lab__launch")], [call("lab__launch")], "Left alone.");
    await t.say("Launch it");
    await t.button("Approve").click();
    await expect.poll(launches).toHaveLength(1);
    await t.button("Stop").click();
    await t.button("Resume").waitFor();
    await t.say("Try again");
    await t.heldCard.getByRole("button", { name: "It happened" }).click();
    await t.heldCard.getByText("you said that it happened").waitFor();
    await t.photograph("settled-retry");
    await t.reload();
    await t.heldCard.getByRole("button", { name: "Correct this: it did not happen" }).click();
    await t.page.getByRole("group", { name: "lab__launch: it did not happen" }).waitFor();
    await t.heldCard.getByText("you said that it did not happen").waitFor();
    await t.button("Decline").click();
    await t.answered("Left alone.");
    expect(launches()).toHaveLength(1);
  });
});
