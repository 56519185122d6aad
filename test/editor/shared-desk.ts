// One editor for all the suites of everyday use, since starting one takes longer than most of them do.
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { lastResults } from "../support/model-server";
import { openDesk, type Desk } from "./desk";

export let desk: Desk;

beforeAll(async () => {
  // The editor reloads an unwatched file only when it is shown, so a test decides when that happens.
  const settings = { "files.autoSave": "off", "files.watcherExclude": { "**/unwatched/**": true } };
  desk = await openDesk({ withKey: true, quick: true, settings });
  await desk.notification("Holdfast configuration").getByRole("button", { name: "Review" }).click();
  await desk.findChat();
  await desk.button("Accept").click();
  await desk.say("/workers");
  await desk.chat.getByText("3 workers, 8 tools").waitFor();
});
afterAll(() => desk?.close());
afterEach(async (context) => {
  await desk.photographFailure(context);
  if (context.task.result?.state === "fail") await desk.page.keyboard.press("Escape");
});

export async function startAfresh() {
  if (await desk.button("Stop").isVisible()) await desk.button("Stop").click();
  await desk.button("Send").waitFor();
  await desk.say("/new");
  await desk.chat.getByText("What needs doing?").waitFor();
  await desk.command("Notifications: Clear All Notifications");
  desk.model.reset();
  desk.forgetRecords();
}

afterEach(() => expect(desk.model.refusals).toEqual([]));

export const results = () => lastResults(desk.model.requests.at(-1)).map((result) => result.text);
export const amountsPaid = () => desk.records("refunds").map(({ amount }) => amount);
export const lastRequest = () => JSON.stringify(desk.model.requests.at(-1)?.messages);
export const answerToast = (about: string, name: string) =>
  desk.notification(about).getByRole("button", { name, exact: true }).click();
