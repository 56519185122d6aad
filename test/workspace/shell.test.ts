import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { callsOf } from "../../src/core/view";
import { orNothing } from "../../src/system/files";
import { cliArgs, holdfast } from "../support/cli";
import { write } from "../support/folders";
import { openWindow, until } from "../support/workspace";
import { allowing, isRunning, openRepository, shell } from "./repository";

/** No other test run on this machine sleeps for just as long. */
const uniqueSleep = (seconds: number) => `sleep ${seconds}.${process.pid}`;
const allowingCommands = (...commands: string[]) => ({
  config: {
    askForCommands: true,
    rules: commands.map((command) => ({ tool: "shell", command, then: "allow" })),
  },
});

describe.each(["workspace", "full"])("a command with %s access", (access) => {
  test("never waits for input, a pager or an editor", async () => {
    const { steps, git, put } = await openRepository({}, allowing("shell"));
    git("init");
    for (const [key, value] of Object.entries({ "user.name": "Test", "user.email": "test@example.invalid" }))
      git("config", key, value);
    git("commit", "--allow-empty", "-m", `Long\n\n${"line\n".repeat(300)}last`);
    put("a.txt", "a");
    git("add", ".");
    const lines = ["read answer", "git --paginate log", "git commit", "echo 1; echo 2 > /dev/stderr; echo 3"];
    const [reading, log, commit, ordered] = await steps(lines.map((line) => shell(line, access)));
    expect(reading!.text).toContain("exited with code 1");
    expect(log!.text).toContain("last");
    expect(commit!.text).toContain("exited with code");
    expect(ordered!.text).toBe("1\n2\n3");
  });

  test("ends with all that it started, when stopped or past its deadline", async () => {
    const { model, ask, chat, steps, lastRun, expectUsable } = await openRepository({}, allowing("shell"));
    const sleep = uniqueSleep(778);
    model.reply([shell(`echo started; sh -c 'trap "" TERM; ${sleep}; :'`, access)]);
    const running = ask();
    await until(() => isRunning(sleep) && callsOf(lastRun())[0]?.log === "started\n");
    chat.stop();
    expect(callsOf(await running)[0]!.result).toMatchObject({ outcome: "failed" });
    await until(() => !isRunning(sleep));
    expect(await steps([shell(sleep, access, 1)])).toMatchObject([
      { text: expect.stringContaining("ended after 1 second") },
    ]);
    await until(() => !isRunning(sleep));
    await expectUsable();
  });

  test("ends when Holdfast is killed, and leaves nothing in the workspace", async () => {
    const repository = await openRepository({}, allowing("shell"));
    const sleep = uniqueSleep(779);
    const running = holdfast(
      repository,
      "--trust",
      "call",
      "shell",
      JSON.stringify({ command: sleep, access }),
    );
    await until(() => isRunning(sleep));
    running.child.kill("SIGKILL");
    await until(() => !isRunning(sleep) && ![".mcp.json", ".git", ".bashrc"].some(repository.has));
    expect(repository.has(".holdfast/config.json")).toBe(true);
  });

  test("never gets the model's key", async () => {
    const repository = await openRepository({}, allowing("shell"));
    const env = { ...repository.env, COPY: `Bearer ${repository.model.key}`, DEPLOY_TOKEN: "mine" };
    const { stdout } = await holdfast(
      { ...repository, env },
      "--trust",
      "call",
      "shell",
      JSON.stringify({ command: "env", access }),
    );
    expect(stdout).toContain("PATH=");
    expect(stdout).not.toContain(repository.model.key);
    expect(stdout.includes("DEPLOY_TOKEN")).toBe(access === "full");
  });
});

test("a confined command cannot use a file that Holdfast's parent left open", async () => {
  const { root, env, home } = (await openRepository()).project;
  write(`${home}/diary`, "private words");
  const command = JSON.stringify({ command: "cat <&40; echo ran", access: "read" });
  const holding = ["--norc", "-c", 'exec "$@" 40<"$HOME/diary"', "bash", process.execPath, ...cliArgs];
  const { stdout } = await promisify(execFile)("bash", [...holding, "--trust", "call", "shell", command], {
    cwd: root,
    env,
  });
  expect(stdout).toContain("ran");
  expect(stdout).not.toContain("private words");
});

test("a background job does not hold up its command, and ends with the workspace", async () => {
  const { steps, workspace } = await openRepository({}, allowing("shell"));
  const [confined, unconfined] = [uniqueSleep(776), uniqueSleep(777)];
  const results = await steps([shell(`${confined} & echo up`), shell(`${unconfined} & echo up`, "full")]);
  expect(results.map(({ text }) => text)).toEqual([
    "up\n[What it started with & ended with it. Use `background` for a job.]",
    "up",
  ]);
  expect([isRunning(confined), isRunning(unconfined)]).toEqual([false, true]);
  await workspace.close();
  await until(() => !isRunning(unconfined));
});

test("endless output comes back as its start, its end and its size", async () => {
  const { steps, lastRun } = await openRepository();
  const before = process.memoryUsage().rss;
  const [result] = await steps([shell("seq 1 90000000; exit 7")]);
  expect(result!.text).toMatch(
    /^Error: 1\n2\n.*\[798,864,897 bytes left out].*\n90000000\n\[The command exited with code 7.]$/s,
  );
  expect(result!.text.length).toBeLessThan(25_000);
  expect(callsOf(lastRun())[0]!.log).toBeTruthy();
  expect(process.memoryUsage().rss - before).toBeLessThan(200e6);
});

describe("command rules", () => {
  test("allow a line only if they allow all that it does", async () => {
    const { declined, steps, has } = await openRepository({}, allowingCommands("ls"));
    const lines = [
      "ls && touch m",
      "ls $(touch m)",
      "ls `touch m`",
      "ls > m",
      "ls\ntouch m",
      "lsx",
      "ls 'open",
      "PATH=. ls",
      "ls <(touch m)",
      "ls <<E\n$(touch m)\nE",
      "ls() { touch m; }; ls",
      "ls ${a:=$(touch m)}",
      "$X",
    ];
    for (const line of lines) expect((await declined(shell(line, "workspace"))).told).toContain("declined");
    await declined(shell("ls", "full"));
    expect(await steps([shell("ls -a 2>&1 >/dev/null", "workspace")])).toMatchObject([{ isError: false }]);
    expect(has("m")).toBe(false);
  });

  test("come from one 'always allow', outlive a reload, and can be revoked", async () => {
    const repository = await openRepository({ "lib/a.txt": "" }, allowingCommands());
    repository.git("init");
    const line = () => [shell("cd lib && ls && git diff", "workspace")];
    const first = repository.steps(line());
    const hold = await repository.answer({
      kind: "approve",
      grant: { scope: "workspace", repeatable: false },
    });
    expect(hold.grantOnly).toEqual({ line: "cd lib && ls && git diff" });
    const results = await first;
    results.push(...(await repository.steps(line())));
    await repository.workspace.close();
    const reloaded = openWindow(repository.project);
    for (let round = 0; round < 2; round++) results.push(...(await reloaded.steps(line())));
    expect(results.map(({ text }) => text)).toEqual(Array(4).fill("a.txt"));

    for (const { id } of reloaded.grants.list()) await reloaded.grants.revoke(id);
    const asked = reloaded.steps(line());
    await reloaded.answer({ kind: "decline" });
    await asked;
  });
});

test("in a folder that is not trusted, even a command that only reads is held", async () => {
  const { declined } = await openRepository({}, {}, { isTrusted: () => false });
  expect((await declined(shell("ls"))).reasons).toContain("not trusted");
});

test.runIf(process.platform === "linux")(
  "confined commands share a helper process, which carries nothing over and ends with the window",
  async () => {
    const { steps, put, workspace, project } = await openRepository({ "a.txt": "" });
    const helpers = () =>
      readdirSync("/proc").filter((id) => {
        const read = (name: string) => orNothing(() => readFileSync(`/proc/${id}/${name}`, "utf8"));
        return (
          read("cmdline")?.endsWith("confine.js\0") && read("environ")?.includes(`=${project.env.HOME}\0`)
        );
      });
    const run = async (line: string, access = "workspace") => (await steps([shell(line, access)]))[0]!.text;
    expect(await run("touch /tmp/left $TMPDIR/left; seq 100000; exit 3")).toMatch(/100000.*code 3/s);
    const [helper] = helpers();
    const descriptors = () => readdirSync(`/proc/${helper}/fd`).length;
    const open = descriptors();
    put(".env", "plain words");
    expect(await run("cat .env; ls /tmp/left $TMPDIR/left 2>&-; echo a\u2028b")).toMatch(
      /^# Holdfast.*\na\u2028b/,
    );
    expect(await run("echo x > a.txt", "read")).toContain("Read-only file system");
    expect([helpers(), descriptors()]).toEqual([[helper], open]);

    process.kill(Number(helper), "SIGKILL");
    await until(() => !existsSync(`/proc/${helper}`));
    expect(await run("echo again")).toBe("again");
    await workspace.close();
    expect(helpers()).toEqual([]);
  },
);
