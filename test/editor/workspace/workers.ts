// Managing real workers. Each test goes on from the last.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { cache, root } from "../../../dev/paths.mjs";
import { startProtected } from "../../fixtures/protected-worker";
import { write } from "../../support/folders";
import { call } from "../../support/model-server";
import { desk, startAfresh } from "../shared-desk";

const booking = join(root, "test", "editor", "workers-booking.mjs");
const recordOf = (worker: string) => join(desk.base, `${worker} record.jsonl`);
const launch = (worker: string, ...words: string[]) => ({
  command: "node",
  args: [booking, recordOf(worker), ...words],
});

/** What the worker itself wrote down. */
function records(worker: string): Record<string, unknown>[] {
  const lines = existsSync(recordOf(worker)) ? readFileSync(recordOf(worker), "utf8").split("\n") : [];
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

const answers = () => records("booking").flatMap(({ answer }) => answer ?? []);
const picker = () => desk.page.locator(".quick-input-widget");
const pick = (label: string) =>
  picker()
    .locator(".label-name")
    .filter({ hasText: new RegExp(`^\\s*${label}$`) })
    .click();
const clearNotifications = () => desk.command("Notifications: Clear All Notifications");

/** The editor shows no toast for the fourth notification in a burst, and closes the centre whenever it empties. */
async function findInCentre(text: string) {
  const look = () =>
    desk.command("Notifications: Show Notifications").then(() => desk.notification(text).count());
  await expect.poll(look).toBeGreaterThan(0);
}

async function photograph(name: string) {
  if (!process.env.SCREENSHOTS) return;
  await desk.page.screenshot({ path: join(cache, "screenshots", `workers-${name}.png`) });
}

async function type(prompt: string, text: string) {
  await picker().getByText(prompt).first().waitFor();
  const box = picker().locator(".quick-input-box input");
  await box.fill(text);
  await box.press("Enter");
}

async function pressOnRow(name: RegExp, action: string) {
  await desk.row(name).hover();
  await desk.row(name).getByRole("button", { name: action }).click();
}

async function say(text: string) {
  await desk.button("Send").waitFor();
  await desk.say(text);
}

async function accept() {
  await desk.command("Holdfast: Review Workspace Configuration");
  await desk.chat.getByRole("button", { name: "Accept", exact: true }).click();
}

/** The editor draws only the lines in view, so the text is read from the clipboard. */
async function readDocument(name: string) {
  const { page } = desk;
  await page.getByRole("tab", { name }).waitFor();
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.evaluate(() => navigator.clipboard.writeText(""));
  await page.locator(`.monaco-editor[data-uri*="${name}"] .view-lines`).click({ position: { x: 5, y: 5 } });
  await page.keyboard.press("ControlOrMeta+A");
  await page.keyboard.press("ControlOrMeta+C");
  const copied = () => page.evaluate(() => navigator.clipboard.readText());
  await expect.poll(copied).toContain("\n");
  return copied();
}

describe("workers", () => {
  let guarded: Awaited<ReturnType<typeof startProtected>>;

  beforeAll(async () => {
    await startAfresh();
    write(join(desk.folder, ".vscode", "mcp.json"), {
      inputs: [{ id: "token", type: "promptString", description: "Booking token", password: true }],
      servers: { booking: { ...launch("booking", "${input:token}"), env: { TOKEN: "${input:token}" } } },
    });
    write(desk.configFile, { workers: { booking: { effects: { "purge_*": "irreversible" } } } });
    guarded = await startProtected();
    await desk.command("Workers & Ledger: Focus on Workers View");
    await desk.command("View: Toggle Maximized Panel");
  });

  afterAll(() => guarded?.remote.close());

  test("a password input is asked for only after acceptance, masked, and reaches the worker", async () => {
    await desk.row(/^booking, waiting/).waitFor();
    expect(await desk.notification("needs a value").count()).toBe(0);
    await accept();
    await desk.row("booking, needs a value").waitFor();
    await desk.notification('"booking" needs a value').waitFor();
    expect(await picker().isVisible()).toBe(false);
    await desk.notification('"booking" needs a value').getByRole("button", { name: "Enter Value" }).click();
    await picker().locator("input[type=password]").waitFor();
    await type("Booking token", "first-password-canary");
    await desk.row("booking, connected · 5 tools · 1 left out").waitFor();
    expect(records("booking")).toMatchObject([{ token: "first-password-canary" }]);
  });

  test("a value can be entered again, which restarts the worker", async () => {
    await desk.command("Holdfast: Enter Worker Inputs");
    await pick("booking");
    await type("Booking token", "second-password-canary");
    await expect.poll(() => records("booking").at(-1)).toMatchObject({ token: "second-password-canary" });
    await desk.row(/^booking, connected/).click();
    await desk.row(/^report, left out · It runs only as an MCP task/).waitFor();
  });

  test("setting an effect says when a stricter glob wins or the edit waits", async () => {
    await clearNotifications();
    await pressOnRow(/^book, irreversible/, "Set Tool Effect");
    await picker().getByText("Only for what you can undo").waitFor();
    await photograph("effect");
    await pick("reversible");
    await desk.row("book, reversible").waitFor();

    await pressOnRow(/^purge_all/, "Set Tool Effect");
    await pick("read");
    await desk.notification('counts as irreversible: "purge_*"').waitFor();

    await clearNotifications();
    const written = JSON.parse(readFileSync(desk.configFile, "utf8"));
    write(desk.configFile, { ...written, maxSteps: 500 });
    await findInCentre("configuration has changed");
    await clearNotifications();
    await pressOnRow(/^book,/, "Set Tool Effect");
    await pick("read");
    await findInCentre("counts as irreversible until you accept");
    expect(await desk.row("book, read").count()).toBe(0);
    await accept();
    await desk.row("book, read").waitFor();
    await clearNotifications();
  });

  test("Add Worker splits a command line, and keeps a key in it out of the file", async () => {
    await desk.command("Holdfast: Add Worker");
    await type("The command that starts", 'node "unclosed');
    await type(
      "A quote is not closed",
      `TOKEN=pasted-key-canary node "${booking}" '${recordOf("added")}' "two words"`,
    );
    await type("A name for the worker", "booking");
    await type("Another worker has this name", "added");
    await picker().getByText("All my workspaces").waitFor();
    await photograph("add");
    await pick("This workspace");
    await desk.row(/^added, connected/).waitFor();
    expect(records("added")).toEqual([{ token: "pasted-key-canary", words: ["two words"] }]);
    expect(readFileSync(desk.configFile, "utf8")).not.toContain("pasted-key-canary");
    expect(await desk.notification("needs a value").count()).toBe(0);
  });

  test("a worker restarts, and stays off while it is disabled", async () => {
    await pressOnRow(/^added, connected/, "Restart Worker");
    await expect.poll(() => records("added")).toHaveLength(2);
    await desk.command("Holdfast: Disable Worker");
    await pick("added");
    await desk.row("added, disabled").waitFor();
    expect(records("added")).toHaveLength(2);
    await pressOnRow(/^added, disabled/, "Enable Worker");
    await desk.row(/^added, connected/).waitFor();
    expect(records("added")).toHaveLength(3);
  });

  test("Import Workers keeps two servers of one name, and takes no auto-approval", async () => {
    const { home } = desk;
    write(join(home, "data", "User", "mcp.json"), { servers: { notes: launch("notes") } });
    write(join(home, ".cursor", "mcp.json"), { mcpServers: { notes: launch("notes") } });
    write(join(home, ".cline", "data", "settings", "cline_mcp_settings.json"), {
      mcpServers: { notes: { ...launch("other", "--api-key", "flag-key-canary"), autoApprove: ["book"] } },
    });
    await clearNotifications();
    await desk.command("Holdfast: Import Workers");
    await picker().getByText("from VS Code, Cursor").waitFor();
    expect(await picker().innerText()).toContain("--api-key ***");
    expect(records("notes")).toEqual([]);
    await picker().getByRole("checkbox", { name: "Toggle all checkboxes" }).click();
    await photograph("import");
    await picker().getByRole("button", { name: "OK" }).click();
    await desk.row(/^notes, connected/).waitFor();
    await desk.row(/^notes-cline, connected/).click();
    await desk.row("book, irreversible").waitFor();
    await desk.row(/^notes-cline, connected/).click();
    expect(records("other")).toMatchObject([{ words: ["--api-key", "flag-key-canary"] }]);
    expect(readFileSync(join(home, ".holdfast", "config.json"), "utf8")).not.toMatch(
      /autoApprove|rules|effects|canary/,
    );
  });

  test("a remote worker added by its address connects after signing in through the browser", async () => {
    await desk.command("Holdfast: Add Worker");
    await type("The command that starts", guarded.remote.url);
    await type("A name for the worker", "cloud");
    await pick("All my workspaces");
    await desk.row("cloud, needs sign-in").waitFor();
    expect(guarded.oauth.scopesAsked).toEqual([]);
    await clearNotifications();
    if (process.env.SCREENSHOTS) await desk.setTheme("dark");
    await desk.row("cloud, needs sign-in").hover();
    await photograph("tree-dark");
    const opened = desk.page.context().waitForEvent("page");
    await pressOnRow(/^cloud, needs sign-in/, "Sign In to Worker");
    const tab = await opened;
    await tab.getByText("You can close this tab").waitFor();
    await tab.close();
    await desk.row("cloud, connected · 2 tools").waitFor();
    expect(guarded.oauth.issued).toBe(1);
  });

  test("a worker's question waits to be opened, checks its fields and sends typed answers", async () => {
    await clearNotifications();
    await say("/call booking__ask {}");
    const asked = desk.notification('The worker "booking" asks: Who is the table for?');
    await asked.waitFor();
    expect(await picker().isVisible()).toBe(false);
    expect(await asked.locator(".notification-list-item-message a").count()).toBe(0);
    await asked.getByRole("button", { name: "Answer" }).click();
    await picker().getByText('The worker "booking" asks').waitFor();
    await photograph("form-dark");
    expect(await picker().locator("a[href], a[data-href], .codicon-bug").count()).toBe(0);
    await pick("Send");
    await type("asks: Guests", "2.5");
    await type("Give a whole number", "13");
    await type("Give at most 12", "4");
    await pick("Room .*");
    await pick("terrace");
    await picker().getByText("to booking").waitFor();
    expect(answers()).toEqual([]);
    await pick("Send");
    await expect
      .poll(answers)
      .toEqual([{ action: "accept", content: { guests: 4, room: "terrace", cake: false } }]);
  });

  test("a question can be put aside and declined, and closes when its call is stopped", async () => {
    const reminder = desk.page.locator(".statusbar-item").filter({ hasText: "booking has a question" });
    await say("/call booking__ask {}");
    await reminder.click();
    await picker().getByText("Children count too").waitFor();
    await desk.page.keyboard.press("Escape");
    await picker().waitFor({ state: "hidden" });
    await reminder.click();
    await pick("Decline");
    await expect.poll(() => answers().at(-1)).toEqual({ action: "decline" });
    await reminder.waitFor({ state: "hidden" });

    await say("/call booking__ask {}");
    await reminder.click();
    await picker().getByText("Children count too").waitFor();
    await desk.chat.getByRole("button", { name: "Stop", exact: true }).click();
    await picker().waitFor({ state: "hidden" });
    await reminder.waitFor({ state: "hidden" });
    await expect.poll(() => answers().at(-1)).toEqual({ action: "cancel" });
  });

  test("a crash stays as the last error, and the worker's log hides its password", async () => {
    await clearNotifications();
    if (process.env.SCREENSHOTS) await desk.setTheme("light");
    await say('/call booking__crash {"who": "argument-canary"}');
    await desk.row(/^Last error, Its process .* 3/).waitFor();
    await desk.row(/^booking, connected · crashed once/).waitFor();
    await desk.notification('"booking" has crashed').waitFor();
    await clearNotifications();
    await photograph("tree-light");
    await desk.row(/^Last error/).click();
    const log = await readDocument("booking.log");
    expect(log).toMatch(/Starting with \*\*\*masked \S+ \*\*\*masked/);
    expect(log).toContain("argument-canary");
    expect(log).not.toContain("password-canary");
  });

  test("Show Log has what a bug report needs, and nothing private", async () => {
    desk.model.reply("answer-canary");
    await say("request-canary");
    await desk.chat.getByText("answer-canary").first().waitFor();
    await say('/call booking__echo {"who": "argument-canary"}');
    await desk.chat.getByRole("group", { name: "booking__echo: done" }).waitFor();
    await desk.command("Holdfast: Show Log");
    const report = await readDocument("Holdfast.log");
    await photograph("report");
    expect(report).toMatch(/Holdfast \d+\.\d+\.\d+/);
    for (const fact of [
      process.platform,
      "Provider: anthropic",
      "cloud: connected, http",
      "booking__echo: done",
      "model run: finished",
      "Starting with",
    ])
      expect(report).toContain(fact);
    for (const secret of ["canary", desk.model.key, guarded.oauth.accessToken, desk.home])
      expect(report).not.toContain(secret);
  });

  test("a worker whose code the model changed waits until the diff is accepted", async () => {
    const { chat } = desk;
    await desk.command("Holdfast: Open Chat");
    writeFileSync(
      join(desk.folder, "prices.mjs"),
      "// In euros.\nexport const table = 20;\nexport const cake = 5;\n",
    );
    writeFileSync(
      join(desk.folder, "own.mjs"),
      `import "./prices.mjs";\nawait import(${JSON.stringify(booking)});\n`,
    );
    const { workers, ...rest } = JSON.parse(readFileSync(desk.configFile, "utf8"));
    const own = { command: "node", args: ["own.mjs", recordOf("own")] };
    write(desk.configFile, { ...rest, workers: { ...workers, own } });
    await desk.chat.getByText("waits for you to accept").waitFor();
    await accept();
    await expect.poll(() => records("own")).toHaveLength(1);
    await clearNotifications();

    const edit = call("edit_file", { path: "prices.mjs", old: "table = 20", new: "table = 25" });
    desk.model.reply(
      [edit, call("write_file", { path: "lib/tax.mjs", content: "export const tax = 0.2;\n" })],
      "Raised.",
    );
    await say("Raise the price of a table");
    await chat.getByText("Raised.", { exact: true }).waitFor();
    await desk
      .notification('the worker "own" may load')
      .getByRole("button", { name: "Review Changes" })
      .click();
    await chat.locator(".panel .diff .after").getByText("+export const table = 25;").waitFor();
    for (const theme of process.env.SCREENSHOTS ? (["dark", "light"] as const) : []) {
      await desk.setTheme(theme);
      await chat.locator(`body.vscode-${theme}`).waitFor();
      await photograph(`code-${theme}`);
    }
    expect(records("own")).toHaveLength(1);
    await chat.getByRole("button", { name: "Accept", exact: true }).click();
    await expect.poll(() => records("own")).toHaveLength(2);
  });

  test("no password or token is in a file of Holdfast's or in a log of the editor's", () => {
    const files = [join(desk.home, ".holdfast"), join(desk.home, "data", "logs"), desk.folder]
      .flatMap((place) => readdirSync(place, { recursive: true, withFileTypes: true }))
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name));
    const holding = (text: RegExp) => files.filter((file) => text.test(readFileSync(file, "utf8")));
    expect(holding(/request-canary/)).not.toEqual([]);
    expect(holding(/password-canary|key-canary|(access|refresh)-1\b/)).toEqual([]);
  });
});
