import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Configuration, type ConfigurationOptions } from "../../src/config/configuration";
import { holdfast } from "../support/cli";
import { filesUnder, makeFolder, write } from "../support/folders";
import { call } from "../support/model-server";
import { makeProject } from "../support/project";
import { openWindow, until } from "../support/workspace";
import { allowing, read, shell } from "../workspace/repository";

const noGuards: never[] = [];
const url = "postgres://ana:s3cret%2Fword@127.0.0.1:1/team";
const ledger = { url: "${env:LEDGER}", project: "desk" };
const usable = { url, project: "desk" };
const secondPerson = { tool: "a__*", then: "ask", secondPerson: true };
const fault = (text: string) => expect.objectContaining({ fault: expect.stringContaining(text) });

/** Only the configuration, so nothing connects. */
function open(workspace: object, options: Partial<ConfigurationOptions> = {}, folder = makeFolder()) {
  const [root, home] = [join(folder, "project"), join(folder, "home")];
  write(join(root, ".holdfast/config.json"), workspace);
  const config = new Configuration({
    root,
    home,
    folder,
    env: { LEDGER: url },
    guards: () => noGuards,
    isTrusted: () => true,
    ...options,
  });
  onTestFinished(() => config.close());
  return {
    config,
    folder,
    ...config.files,
    policy: () => config.current().policy,
    accept: () => config.accept(config.acceptance().digest),
    items: () => config.acceptance().items,
  };
}

test("a workspace's ledger, a change to it and its removal each wait, and the user's own never stands in", async () => {
  const t = open({});
  write(t.user, { ledger: { ...ledger, project: "mine" } });
  expect(t.policy().ledger).toEqual({ url, project: "mine" });
  write(t.workspace, { ledger });
  expect(t.policy()).toMatchObject({ ledger: fault("holdfast trust"), fault: undefined });
  await t.accept();
  expect(t.policy().ledger).toEqual(usable);

  write(t.workspace, { ledger: { ...ledger, project: "other" } });
  expect(t.policy().ledger).toEqual(fault("has changed"));
  expect(t.items()).toMatchObject([{ change: "changed", before: expect.stringContaining("desk") }]);
  write(t.workspace, { ledger });
  expect(t.policy().ledger).toEqual(usable);
  write(t.workspace, "{ half typed");
  expect(t.policy()).toMatchObject({ ledger: usable, fault: expect.any(String) });

  rmSync(t.workspace);
  expect(t.policy()).toMatchObject({ ledger: fault("no longer"), fault: undefined });
  expect(t.items()).toMatchObject([{ change: "removed", title: expect.stringContaining("no longer count") }]);
  await t.accept();
  expect(t.policy().ledger).toEqual({ url, project: "mine" });
});

test.each([
  ["untrusted", { isTrusted: () => false }, fault("untrusted")],
  ["accepted for once", { acceptOnce: true }, usable],
])("a workspace that is %s does not leave an accepted ledger", async (_how, options, expected) => {
  const t = open({ ledger });
  await t.accept();
  const other = open({ ledger }, options, t.folder);
  expect(other.policy().ledger).toEqual(expected);
  write(t.workspace, {});
  expect(other.policy().ledger).toEqual(fault("no longer"));
});

test.each([
  [undefined, "LEDGER is not set"],
  ["", "LEDGER is empty"],
  ["mysql://ana:s3cret@127.0.0.1/team", "postgres:// or postgresql://"],
  ["host=127.0.0.1 password=s3cret", "postgres:// or postgresql://"],
  ["postgres://ana:s3cret/x@127.0.0.1/team", "%2F"],
  ["postgres://ana:12/s3cret@127.0.0.1/team", "%2F"],
  ["postgres://ana:12?s3cret@127.0.0.1/team", "%3F"],
  ["postgres://ana:12#s3cret@127.0.0.1/team", "%23"],
])("the address %j is the ledger's fault, and not the configuration's", (LEDGER, text) => {
  const policy = open({ ledger }, { env: LEDGER === undefined ? {} : { LEDGER }, acceptOnce: true }).policy();
  expect(policy).toMatchObject({ ledger: fault(text), fault: undefined });
  expect(JSON.stringify(policy)).not.toContain("s3cret");
});

test.each([
  "postgresql://ana@[::1]:1/team?sslmode=verify-full",
  "postgres:///team?host=/nowhere&user=ana@corp",
  "postgres://ana:p@ss@/team?host=/nowhere",
])("%s is an address, also with a line break after it", (given) => {
  const t = open({ ledger }, { env: { LEDGER: `${given}\n` }, acceptOnce: true });
  expect(t.policy().ledger).toEqual({ url: given, project: "desk" });
});

test.each([
  ["${env:LEDGER}", "${env:LEDGER}"],
  ["postgres://${env:U}:${env:P}@db/team", "postgres://${env:U}:${env:P}@db/team"],
  ["postgres://ana:s3cret@db:1/team", "postgres://ana:***@db:1/team"],
  ["postgres://ana:s3cret@x@${env:H}:${env:PORT}/team", "postgres://ana:***@${env:H}:${env:PORT}/team"],
  ["postgres://ana:1/s3cret@db/team", "postgres://ana:***@db/team"],
  ["postgres://ana:s3cret@db/team?x=@other/team", "postgres://ana:***@db/team?x=@other/team"],
  ["postgres://db/team?password=s3cret&host=other", "postgres://db/team?password=***&host=other"],
  ["${env:L:-postgres://ana:s3cret@db/team}", "${env:L:-postgres://ana:***@db/team}"],
  ["postgres://ana:${env:P:-s3cret}@db/team", "postgres://ana:${env:P}***@db/team"],
  ["postgres://ana:s3cret${env:KEY}@db/team", "postgres://ana:***${env:KEY}@db/team"],
  ["postgres://ana:s3cret@real${env:X:-}/team?x=@decoy/team", "postgres://***"],
  ["ana:s3cret@db/team", "***"],
])("%s is reviewed and stored as %s", async (written, shown) => {
  const t = open({ ledger: { url: written, project: "desk" } });
  expect(t.items().map(({ detail }) => JSON.parse(detail).ledger.url)).toEqual([shown]);
  await t.accept();
  expect(readFileSync(join(t.folder, "accepted.jsonl"), "utf8")).not.toContain("s3cret");
  expect(t.items()).toMatchObject([{ change: "unchanged" }]);
});

test("a change to the hidden part of an address is a change", async () => {
  const t = open({ ledger: usable });
  const shown = t.config.acceptance().digest;
  write(t.workspace, { ledger: { ...usable, url: url.replace("s3cret", "other") } });
  await expect(t.config.accept(shown)).rejects.toThrow("changed after it was shown");
});

test.each([
  [{ rules: [secondPerson] }, 'needs a team\'s "ledger"'],
  [{ rules: [{ ...secondPerson, then: "allow" }], ledger }, 'Only a rule with "then": "ask"'],
])("%j is a fault in the configuration", (config, text) => {
  const t = open({});
  write(t.workspace, `\n${JSON.stringify(config)}`);
  expect(t.policy().fault).toContain(`${t.workspace}:2: `);
  expect(t.policy().fault).toContain(text);
});

test("secondPerson holds at once, with the ledger of either file, and weakening it waits", async () => {
  const t = open({ rules: [secondPerson] });
  write(t.user, { ledger });
  const isNeeded = () => t.policy().rules.some((rule) => rule.secondPerson);
  expect([t.policy().fault, isNeeded()]).toEqual([undefined, true]);
  await t.accept();
  write(t.workspace, { rules: [{ ...secondPerson, secondPerson: false }] });
  expect(isNeeded()).toBe(true);
  expect(t.items()).toMatchObject([{ change: "removed", title: expect.stringContaining("second person") }]);
  await t.accept();
  expect(isNeeded()).toBe(false);
});

test("secondPerson on what is no worker's tool gives a warning", async () => {
  const project = await makeProject({ config: { ledger, rules: [{ ...secondPerson, tool: "shell" }] } });
  expect(openWindow(project, { acceptOnce: false }).workspace.problems()).toMatchObject([
    { severity: "warning", message: expect.stringContaining("only about workers' tools") },
  ]);
});

/** Stands where the database would, and counts who comes. */
async function listen() {
  const seen = { host: "", connections: 0 };
  const server = createServer((socket) => void (seen.connections++, socket.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  seen.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return seen;
}

test.each([
  ["ana:canary%2Fword@HOST/team", "canary/word"],
  ["ana:canary@HOST/team", "ana:canary@"],
  ["HOST/team?password=canary%26", "password=canary&"],
])("%s in a file reaches no model and no chat, and nothing connects unaccepted", async (rest, decoded) => {
  const server = await listen();
  const literal = `postgres://${rest.replace("HOST", server.host)}`;
  const project = await makeProject({ config: { ledger: { url: literal, project: "desk" } } });
  write(join(project.root, "app.log"), `Cannot connect with ${decoded}`);
  const t = openWindow(project, { acceptOnce: false });
  const results = await t.steps([read(".holdfast/config.json"), read("app.log")]);
  expect(results.map(({ text }) => text)).toEqual(Array(2).fill(expect.stringContaining("***masked ")));
  const kept = filesUnder(t.state()).map((file) => readFileSync(file, "utf8"));
  expect(JSON.stringify([t.model.requests, kept])).not.toContain("canary");
  expect(server.connections).toBe(0);
});

test("holdfast trust shows where the ledger is, and not its password", async () => {
  const { host } = await listen();
  const config = { ledger: { url: `postgres://ana:canary@${host}/team`, project: "desk" } };
  const { stdout, stderr } = await holdfast(await makeProject({ config }), "trust");
  expect(stdout).toContain(`postgres://ana:***@${host}/team`);
  expect(stdout + stderr).not.toContain("canary");
});

test("no command or worker is given the address, even one with no password, unless its env names it", async () => {
  const address = `postgres://${(await listen()).host}/canary`;
  const telling = (name: string, env = {}) => ({
    command: process.execPath,
    args: [
      "-e",
      `fs.writeFileSync("part${name}", JSON.stringify(process.env)); fs.renameSync("part${name}", "${name}")`,
    ],
    env,
  });
  const workers = { plain: telling("plain"), given: telling("given", { DSN: "${env:LC_TEAM}" }) };
  const project = await makeProject({
    config: { ledger: { url: "${env:LC_TEAM}", project: "desk" } },
    userConfig: { ...allowing("shell").config, workers },
  });
  // Confined commands get every variable of the locale.
  const secrets = { LC_TEAM: address, LC_COPY: address, PGPASSWORD: "canary", HOLDFAST_LEDGER: "canary" };
  Object.assign(project.env, secrets, { LC_OTHER: "kept" });
  const t = openWindow(project, { acceptOnce: false });
  const names = "env | cut -d= -f1";
  const [confined, full, script] = await t.steps([
    shell(names),
    shell(names, "full"),
    call("run_code", { code: "export function run() { return typeof (globalThis as any).process; }" }),
  ]);
  expect(script!.text).toContain("undefined");
  for (const { text } of [confined!, full!]) {
    expect(text).toContain("LC_OTHER");
    expect(Object.keys(secrets).filter((name) => text.includes(name))).toEqual([]);
  }
  const told = (name: string) => join(t.home, ".holdfast", name);
  await until(() => existsSync(told("plain")) && existsSync(told("given")));
  expect(readFileSync(told("plain"), "utf8")).not.toContain("canary");
  expect(JSON.parse(readFileSync(told("given"), "utf8")).DSN).toBe(address);
});
