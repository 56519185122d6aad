import { expect, test } from "vitest";
import { openChat } from "../support/chat-page";
import { inBackground } from "../workspace/network";

test("a job shows with its link until it is stopped, and one that fails until it is dismissed", async () => {
  const t = await openChat();
  const line = `node -e 'http.createServer((_, out) => out.end("<b>up")).listen(0)'`;
  t.model.reply([inBackground(line)], "It is running.");
  await t.say("Start the server");
  const jobs = t.page.getByRole("list", { name: "Jobs", exact: true });
  const link = (await jobs.getByRole("link").getAttribute("href"))!;
  expect(await (await fetch(link)).text()).toBe("<b>up");
  expect(await jobs.textContent()).toContain(line);
  await jobs.getByRole("button", { name: /^Stop/ }).click();
  await jobs.waitFor({ state: "detached" });
  await expect(fetch(link)).rejects.toThrow();

  t.model.reply([inBackground("echo '<b>no' such module; exit 3")], "It is running.");
  await t.say("Start the other");
  await jobs.getByText("It exited with code 3.").click();
  await jobs.getByText("<b>no such module").waitFor();
  await jobs.getByRole("button", { name: /^Dismiss/ }).click();
  await jobs.waitFor({ state: "detached" });
});
