import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startModel } from "../../support/model-server";
import { desk, review } from "./shared-desk";

async function enterKey(key: string) {
  await desk.button("Set API Key").click();
  const box = desk.page.locator(".quick-input-box input[type=password]");
  await box.fill(key);
  await box.press("Enter");
  await box.waitFor({ state: "hidden" });
}

test("a missing key and then a wrong one can each be put right and retried", async () => {
  desk.model.reply("Hello at last.");
  await desk.say("Hello");
  await enterKey("sk-wrong");
  await desk.button("claude-sonnet-5-6").waitFor();
  await desk.button("Retry").click();
  await expect.poll(() => desk.model.refusals.map(({ status }) => status)).toEqual([401]);
  await enterKey(desk.model.key);
  await desk.statusItem("API key saved").waitFor();
  await desk.button("Retry").click();
  await desk.answered("Hello at last.");
  expect(desk.model.requests).toHaveLength(1);
});

test("a changed configuration shows what changed, and an edit during the review is not accepted unseen", async () => {
  const allow = (when: string) => ({
    lab: true,
    rules: JSON.parse(`[{ "tool": "orders__issue_refund", "when": "${when}", "then": "allow" }]`),
  });
  desk.configure(allow("args.amount <= 20"));
  await desk.button("Review Configuration").click();
  await expect.poll(() => review().innerText()).toContain("args.amount <= 20");
  desk.configure(allow("args.amount <= 9000"));
  await desk.button("Show the New Version").waitFor();
  expect(await desk.button("Accept").count()).toBe(0);
  await desk.button("Show the New Version").click();
  await expect.poll(() => review().innerText()).toContain("args.amount <= 9000");
  expect(await review().innerText()).not.toContain("workers/orders.mjs");
  await desk.button("Not Now").click();
});

test("a fault in the configuration shows in Problems and stops runs until it is mended", async () => {
  desk.configure({ lab: true });
  const sound = readFileSync(desk.configFile, "utf8");
  desk.saveConfiguration(sound.replace("{", '{\n  "rulez": [],'));
  await desk.command("Notifications: Clear All Notifications");
  await desk.button("Show Problems").click();
  await desk.row(/rulez.*line 2.*Holdfast/).waitFor();
  await desk.enter("Are you there?");
  await desk.chat.getByRole("contentinfo").getByRole("alert").getByText("rulez").waitFor();
  expect(desk.model.requests).toHaveLength(1);

  desk.saveConfiguration(sound);
  await desk.button("Show Problems").waitFor({ state: "hidden" });
  desk.model.reply("Still here.");
  await desk.input.press("Enter");
  await desk.answered("Still here.");
});

test("another address gets no key but its own, and the picker lists what it offers", async () => {
  const other = await startModel({ models: ["claude-opus-5-6"] });
  onTestFinished(() => other.close());
  await desk.say("/new");
  await desk.button("Change Provider").waitFor();
  const settings = join(desk.home, "data", "Machine", "settings.json");
  writeFileSync(settings, JSON.stringify({ "holdfast.baseUrl": other.url }));

  await desk.button("No API key").waitFor();
  expect(other.refusals).toEqual([]);
  await desk.chat.getByRole("button", { name: /^Anthropic/ }).click();
  await desk.page.locator(".quick-input-message").getByText(other.url).waitFor();
  await desk.answerBox("Set API Key", other.key);
  await desk.chat.getByText("Connected. It offers 1 model.").waitFor();

  await desk.button("claude-sonnet-5-6").click();
  await desk.pick("claude-opus-5-6");
  await desk.pick("high");
  await desk.button("claude-opus-5-6 · high").waitFor();
  other.reply("From the other address.");
  await desk.say("Hello");
  await desk.answered("From the other address.");
  expect(other.requests).toMatchObject([{ model: "claude-opus-5-6", output_config: { effort: "high" } }]);
});

test("an OpenAI-compatible server is checked once it is chosen, and gets no other address's key", async () => {
  const arrivals: IncomingMessage[] = [];
  const server = createServer((request, response) => {
    arrivals.push(request);
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ object: "list", data: [{ id: "tiny", object: "model" }] }));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  await desk.say("/new");
  await desk.button("Change Provider").click();
  await desk.pick("OpenAI-compatible");
  await desk.pick("Another address…");
  await desk.answerBox("Server Address", `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`);
  expect(arrivals).toEqual([]);
  await desk.answerBox("Set API Key", "");
  await desk.pick("tiny");
  await desk.button("tiny").waitFor();
  expect(arrivals[0]?.url).toBe("/v1/models");
  expect(JSON.stringify(arrivals.map(({ headers }) => headers))).not.toContain(desk.model.key);
});

test("the walkthrough has ticked off the key, the worker and the approval", async () => {
  await desk.button("Get Started").click();
  await desk.page.getByText("Approve a first write").first().waitFor();
  await expect.poll(() => desk.page.locator(".getting-started-step .complete").count()).toBe(3);
});
