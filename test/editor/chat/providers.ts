import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { holdfast } from "../../support/cli";
import { startModel } from "../../support/model-server";
import { desk, lastRequest, startAfresh } from "../shared-desk";

test("a chat from a terminal keeps its own address in the editor, until the user moves it", async () => {
  await startAfresh();
  const local = await startModel();
  onTestFinished(() => local.close());
  const { host } = new URL(local.url);
  const env = {
    HOME: desk.home,
    HOLDFAST_HOME: join(desk.home, ".holdfast"),
    PATH: process.env.PATH,
    ANTHROPIC_BASE_URL: local.url,
    ANTHROPIC_API_KEY: local.key,
  };
  local.reply("Kept at home.", "Still at home.");
  expect((await holdfast({ root: desk.folder, env }, "run", "A private matter")).stdout).toContain("Kept");
  await desk.command("Holdfast: Show History");
  await desk.chat.getByRole("button", { name: /^A private matter/ }).click();
  await desk.button(`No API key at ${host}`).waitFor();
  await desk.say("Go on");
  await desk.button("Set API Key").click();
  await desk.page.locator(".quick-input-message").getByText(local.url).waitFor();
  await desk.answerBox("Set API Key", local.key);
  await desk.button(`${host} · claude-sonnet-5-6`).waitFor();
  await desk.button("Retry").click();
  await desk.answered("Still at home.");
  await desk.photograph("own-provider");
  expect([desk.model.requests, local.refusals]).toEqual([[], []]);

  await desk.button(`${host} · claude-sonnet-5-6`).click();
  await desk.pick("Type a model's name…");
  await desk.answerBox("Model Name", "claude-sonnet-5-6");
  await desk.pick("Move this chat");
  await desk.button("claude-sonnet-5-6").waitFor();
  desk.model.reply("Moved.");
  await desk.say("And now elsewhere");
  await desk.answered("Moved.");
  expect([lastRequest(), local.requests.length]).toEqual([expect.stringContaining("A private matter"), 2]);
});
