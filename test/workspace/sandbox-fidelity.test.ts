// What works in the user's terminal works in the sandbox, or the result says why not.
// Every secret here is a fake, and every socket is the test's own.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { undoRun } from "../../src/app/undo";
import { orNothing } from "../../src/system/files";
import { PathPolicy } from "../../src/workspace/path-policy";
import { confinementFor, type ConfinedAccess } from "../../src/workspace/shell/confinement";
import { wrap } from "../../src/workspace/shell/wrap";
import { holdfast } from "../support/cli";
import { write } from "../support/folders";
import { openWindow, until } from "../support/workspace";
import { isRunning } from "../workers/support";
import { inBackground } from "./network";
import { allowing, openRepository, shell } from "./repository";

const onLinux = test.runIf(process.platform === "linux");
const node = (code: string) => `'${process.execPath}' -e '${code}'`;
const waitFor = (name: string) => `touch started; until [ -e ${name} ]; do sleep 0.02; done`;

async function listen(path: string) {
  const seen = { connections: 0 };
  const server = createServer((socket) => socket.end(String((seen.connections += 1))));
  await once(server.listen(path), "listening");
  onTestFinished(() => void server.close());
  return seen;
}

onLinux("/tmp is private, and caches last, start from the user's, and are the workspace's own", async () => {
  const { steps, home, root, env, data } = await openRepository({ "Cargo.toml": "" });
  write(join(home, ".cargo/registry/cache/a/a.crate"), "crate\n");
  write(join(home, ".cargo/config.toml"), '[registry]\ntoken = "canary"\n[net]\nretry = 1\n');
  const name = `/tmp/private-${process.pid}`;
  const [first] = await steps([
    shell(
      `touch ${name} && cd "$CARGO_HOME" && cat config.toml registry/cache/a/* && echo kept > registry/cache/a/b`,
    ),
  ]);
  const [second] = await steps([
    shell(`cd "$CARGO_HOME/registry/cache/a"; cat b; echo changed > a.crate; cat a.crate; ls ${name}`),
  ]);
  expect(first!.text).toEqual(
    expect.stringMatching(/^\[registry]\n\n\[net]\nretry = 1\ncrate\s+\[\/tmp is private/),
  );
  expect(second!.text).toMatch(/^Error: kept\n.*Read-only.*\ncrate\n.*No such file/);
  expect([existsSync(name), readdirSync(join(home, ".cargo/registry/cache/a"))]).toEqual([
    false,
    ["a.crate"],
  ]);
  expect(readdirSync(root).sort()).toEqual([".holdfast", "Cargo.toml"]);
  mkdirSync(data, { recursive: true });
  const args = JSON.stringify({ command: 'cat "$CARGO_HOME/registry/cache/a/b"', access: "read" });
  expect((await holdfast({ root: data, env }, "call", "shell", args)).status).toBe(1);
});

/** As when a container or a session ends, which leaves no process to tidy up. */
async function killTree(running: ReturnType<typeof holdfast>) {
  const parents = execFileSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((row) => row.trim().split(/ +/).map(Number));
  const tree = (id: number): number[] => [
    id,
    ...parents.filter(([, parent]) => parent === id).flatMap(([child]) => tree(child!)),
  ];
  const ids = tree(running.child.pid!);
  for (const signal of ["SIGSTOP", "SIGKILL"]) {
    for (const id of ids) {
      try {
        process.kill(id, signal);
      } catch {
        // It has ended already.
      }
    }
  }
  await running;
  await until(() => !ids.some(isRunning));
}

onLinux(
  "placeholders are no change to git, and those of a killed command go when the workspace is opened",
  async () => {
    const { env, data: root, project } = await openRepository();
    const git = (...args: string[]) => execFileSync("git", args, { cwd: root, env, encoding: "utf8" });
    write(join(root, ".gitignore"), "started\n.gitignore\n");
    git("init", "-b", "main");
    const call = (command: string, access: string) =>
      holdfast({ root, env }, "--approve", "shell", "call", "shell", JSON.stringify({ command, access }));
    const running = call(waitFor("never"), "workspace");
    await until(() => existsSync(join(root, "started")));
    expect(git("status", "--short")).toBe("");
    expect(await call("true", "read")).toMatchObject({
      status: 0,
      stderr: expect.not.stringContaining(".mcp.json"),
    });
    await killTree(running);
    expect([existsSync(join(root, ".mcp.json")), git("status", "--short", "-uall")]).toEqual([true, ""]);
    openWindow({ ...project, root });
    expect(readdirSync(root).sort()).toEqual([".git", ".gitignore", "started"]);
  },
);

onLinux(
  "protected files of a killed command are set aside when the workspace is opened, but not the user's later ones",
  async () => {
    const { env, data: root, project } = await openRepository();
    const at = (name: string) => join(root, name);
    write(at("old/.husky/pre-commit"), "mine");
    const command = `mkdir .husky; echo made > .husky/pre-commit; ${waitFor("never")}`;
    const running = holdfast(
      { root, env },
      "call",
      "shell",
      JSON.stringify({ command, access: "workspace" }),
    );
    await until(() => existsSync(at("started")));
    await killTree(running);
    // Only time tells the user's files from the command's, which may have run on for a few seconds unnoticed.
    const killedAt = Date.now();
    await until(() => {
      write(at("later/.husky/pre-commit"), "mine");
      return statSync(at("later/.husky/pre-commit")).ctimeMs > killedAt + 3_100;
    });
    openWindow({ ...project, root });
    await until(() => !existsSync(at(".husky")));
    expect((await holdfast({ root, env }, "keep", ".husky")).stdout).toContain("made");
    expect([".", "old", "later"].map((folder) => existsSync(at(`${folder}/.husky/pre-commit`)))).toEqual([
      true,
      true,
      true,
    ]);
  },
);

onLinux("what a killed command left for git to run is set aside when the workspace is opened", async () => {
  const userConfig = { rules: [{ tool: "shell", access: "repository", then: "allow" }] };
  const { env, data: root, project } = await openRepository({}, { userConfig });
  execFileSync("git", ["init", "-q", root], { env });
  const todo = ".git/rebase-merge/git-rebase-todo";
  const command = `mkdir .git/rebase-merge; echo 'exec true' > ${todo}; ${waitFor("never")}`;
  const args = JSON.stringify({ command, access: "repository" });
  const running = holdfast({ root, env }, "call", "shell", args);
  await until(() => existsSync(join(root, "started")));
  await killTree(running);
  expect(existsSync(join(root, todo))).toBe(true);
  openWindow({ ...project, root });
  await until(() => !existsSync(join(root, todo)));
});

onLinux("the result names what was hidden or in the way, and how to allow it", async () => {
  const files = { "app/.env": "canary", "deploy/.vscode/tasks.json": "", "../data/sdk/a.h": "", "a.txt": "" };
  const { steps, data, has } = await openRepository(files, allowing("shell"));
  const cases = [
    ["grep -q canary app/.env || exit 1", /stub in place of: app\/\.env\..*files\.notSecret/],
    ["cp -r app copy", /stub in place of: app\/\.env\./],
    ["mv app moved", /folder above them: app\/\.env\./],
    ["mv deploy moved", /Protected.*: deploy\/\.vscode\..*write_file/],
    [`cat '${data}/sdk/a.h'`, /outside the workspace: .*sdk\/a\.h\..*files\.readable/],
    [node('net.connect("/tmp/none/.s.PGSQL.5433")'), /only the sockets that it made.*localhost:5433/],
    ["ls app; cat a.txt", /^\.?$|^\[No output/],
  ] as const;
  const results = await steps(cases.map(([line]) => shell(line, "workspace")));
  expect(results.map(({ text }) => text)).toEqual(cases.map(([, told]) => expect.stringMatching(told)));
  expect(has("moved")).toBe(false);
});

onLinux("thousands of secret files stay hidden and in place, and the command runs", async () => {
  const keys = Array.from({ length: 3_000 }, (_, at) => [`${at % 2 ? "my keys/" : ""}${at}.key`, "canary"]);
  const { steps, has, text } = await openRepository(Object.fromEntries(keys), allowing("shell"));
  const line = "cat *.key my*/* | sort -u; rm -f 0.key; mv my* moved; touch .holdfast/m made; id -u";
  const [result] = await steps([shell(line, "workspace")]);
  expect(result!.text).toMatch(new RegExp(`^# Holdfast hides(?!.*canary).*\n${process.getuid!()}\n`, "s"));
  expect([text("0.key"), ...["made", "moved", ".holdfast/m"].map(has)]).toEqual([
    "canary",
    true,
    false,
    false,
  ]);
});

onLinux("a secret that is saved by renaming during a command is not shown", async () => {
  const { steps, put, at, has } = await openRepository({ ".env": "old" }, allowing("shell"));
  const running = steps([shell("touch started; until grep plain .env; do :; done; sleep 600", "workspace")]);
  await until(() => has("started"));
  put("../data/new", "plain words");
  renameSync(at("../data/new"), at(".env"));
  expect((await running)[0]!.text).toMatch(/^(?!.*plain).*was ended, because \.env was replaced/s);
});

/** Pausing the watcher of the command that runs in `root` stretches the moment before it can end that command. */
async function unwatched(root: string, work: () => Promise<unknown>) {
  const rows = execFileSync("ps", ["-A", "-o", "pid=,args="], { encoding: "utf8" });
  const [watcher] = [...rows.matchAll(/^ *(\d+) .*\/confine\.js$/gm)]
    .map(([, id]) => Number(id))
    .filter((id) => orNothing(() => readlinkSync(`/proc/${id}/cwd`)) === root);
  process.kill(watcher!, "SIGSTOP");
  await work().finally(() => process.kill(watcher!, "SIGCONT"));
}

onLinux.each([
  ["reads it, perhaps at the same inode", "cat .env"],
  ["gives it an ordinary name", "mv .env notes; cat notes"],
])("a secret that is removed and written again is not shown by a command that %s", async (_name, use) => {
  const { steps, put, at, has, root } = await openRepository({ ".env": "old" });
  const line = `touch started; until grep -qs plain .env; do :; done; ${use}; mv started done`;
  const running = steps([shell(line, "workspace")], [shell("cat notes")]);
  await until(() => has("started"));
  await unwatched(root, async () => {
    rmSync(at(".env"));
    put(".env", "plain words");
    await until(() => has("done"));
  });
  const told = (await running).map(({ text }) => text).join();
  expect(told).toMatch(/^(?!.*plain).*was ended, because \.env was replaced/s);
});

onLinux("what the user's git writes after the command's end, as in popping a stash, stays", async () => {
  const { steps, put, at, has, git, root } = await openRepository({ ".env": "old", tracked: "one" });
  git("init", "-b", "main");
  git("add", "tracked");
  let isOver = false;
  const running = steps([shell("touch started; sleep 600", "workspace")]).finally(() => (isOver = true));
  await until(() => has("started"));
  await unwatched(root, async () => {
    put(".git/index.lock", "");
    rmSync(at("started"));
    rmSync(at(".env"));
    put("tracked", "uncommitted");
  });
  await until(() => (put("tracked", "uncommitted"), isOver));
  expect((await running)[0]!.text).toMatch(/^(?!.*Moved aside).*was ended/s);
});

onLinux(
  "all that a command wrote while it could read a secret is set aside, but not git's checkout",
  async () => {
    const t = await openRepository({ ".env": "old", early: "", tracked: "one", mine: "" });
    const { steps, put, at, has, text, git, workspace } = t;
    git("init", "-b", "main");
    git("add", "tracked");
    git("commit", "-m", "One");
    put("tracked", "two");
    const copy =
      'gzip < .env > "$XDG_CACHE_HOME/copy"; base64 .env > coded; ln -s "$(rev .env)" link; touch "$(rev .env)"';
    const line = `touch started; until grep -q plain .env; do :; done; ${copy}; rm started; sleep 600`;
    const running = steps([shell(line, "workspace")]);
    await until(() => has("started"));
    await unwatched(t.root, async () => {
      put("../data/new", "plain words\n");
      renameSync(at("../data/new"), at(".env"));
      git("checkout", "tracked");
      put("mine", "Saved at the same time");
      await until(() => !has("started"));
    });
    expect((await running)[0]!.text).toMatch(/^(?!.*nialp).*Moved aside.*4 files/s);
    const run = t.lastRun();
    const [after] = await steps([shell('find * "$XDG_CACHE_HOME" ! -type d')]);
    expect([after!.text, text("tracked"), has(".env")]).toEqual(["early\ntracked", "one", true]);

    const { changes } = workspace.files;
    await changes.keep(
      run,
      at("mine"),
      changes.review(run, at("mine")).hunks.map(({ id }) => id),
    );
    expect(text("mine")).toBe("Saved at the same time");
  },
);

onLinux("caches that outgrow their limit lose the largest, once no command uses them", async () => {
  const { steps, workspace } = await openRepository();
  const fill = "mkdir -p big/shut; truncate -s 11G big/shut/sparse; chmod 0 big/shut; chmod 555 big";
  const listing = shell('ls "$XDG_CACHE_HOME"');
  const [, , shared] = await steps(
    [inBackground('mkdir "$XDG_CACHE_HOME/small"; sleep 600')],
    [shell(`cd "$XDG_CACHE_HOME"; until [ -d small ]; do sleep 0.02; done; ${fill}`)],
    [listing],
  );
  await workspace.files.jobs.close();
  expect([shared!.text, (await steps([listing]))[0]!.text]).toEqual(["big\nsmall", "small"]);
});

test("what a command wrote through a hard link is undone under the file's other names too", async () => {
  const { steps, at, text, workspace, lastRun } = await openRepository({ "../data/notes": "old\n" });
  const names = ["../data/notes", "a", "b"];
  for (const name of names.slice(1)) linkSync(at(names[0]!), at(name));
  await steps([shell("echo new > a", "workspace")]);
  for (const [direction, expected] of [
    ["undo", "old\n"],
    ["redo", "new\n"],
  ] as const) {
    expect(await undoRun(workspace, lastRun(), direction)).toMatchObject({ conflicts: [] });
    expect(names.map(text)).toEqual(names.map(() => expected));
  }
});

onLinux("a package manager's settings are hidden if they hold a password", async () => {
  const { steps } = await openRepository({
    "a/.yarnrc.yml": 'npmAuthToken: "canary"\n',
    "a/pip.conf": "index-url = https://ada:canary@example.invalid\n",
    "a/npmrc": "//example.invalid/:_authToken=canary\n",
    "b/.yarnrc.yml": 'npmAuthToken: "${FROM_OUTSIDE}"\n',
    "b/pip.conf": "index-url = https://example.invalid:8080/simple\n",
  });
  const [result] = await steps([shell("cat */.yarnrc.yml */*")]);
  expect(result!.text).toMatch(/^(?!.*canary).*FROM_OUTSIDE.*8080/s);
});

onLinux("a command reaches the sockets that it made, and no other, even in the workspace", async () => {
  const { steps, at, has } = await openRepository({}, allowing("shell"));
  const [early, late] = [at("early"), at("late")];
  const seen = await listen(early);
  const own = node(
    'net.createServer((s) => s.end("reached")).listen("own", () => net.connect("own").on("data", (d) => { console.log(`${d}`); process.kill(process.pid, 9); }))',
  );
  const connect = node('net.connect("early").resume()');
  const results = await steps([
    shell(own, "workspace"),
    shell(own, "workspace"),
    shell(connect),
    shell(connect, "workspace"),
  ]);
  expect(results.map(({ text }) => /^(Error: )?reached/.test(text))).toEqual([true, true, false, false]);
  expect([seen.connections, existsSync(early)]).toEqual([0, true]);
  const running = steps([shell(waitFor("never"), "workspace")]);
  await until(() => has("started"));
  await listen(late);
  expect((await running)[0]!.text).toContain("was ended, because late");
});

test.each(["read", "workspace", "repository"] as ConfinedAccess[])(
  "the profile for macOS gives %s access and no more",
  async (access) => {
    const { root, home, env, git, data, at } = await openRepository({ "app/.env": "canary" });
    write(join(home, ".gitconfig"), "[user]\nname = Ada\n");
    git("init");
    git("commit", "--allow-empty", "-m", "First");
    git("worktree", "add", "inner");
    const globs = { secret: [], protected: [], notSecret: [], readable: [] };
    const workspace = {
      root,
      home: join(home, ".holdfast"),
      folder: join(home, ".holdfast/state"),
      assets: join(home, "assets"),
      folders: [root],
      globs,
    };
    const policy = new PathPolicy({ ...workspace, env, workers: () => [], globs: () => globs });
    const confinement = await confinementFor(access, policy, env, new AbortController().signal);
    mkdirSync(data, { recursive: true });
    const { line } = await wrap(
      { ...confinement, workspace, env: {}, line: "true", bash: "/bin/bash" },
      policy,
      data,
    );
    const words = execFileSync("bash", ["-c", `printf '%s\\0' ${line}`], { encoding: "utf8" }).split("\0");
    const profile = words[words.indexOf("-p") + 1]!;
    // The last rule that names an operation and a path decides.
    const allows = (operation: string, path: string) =>
      [...profile.matchAll(/^\((allow|deny) ([^\n(]*)((?:\n {2}.*)*)/gm)].findLast(
        ([, , operations, filters]) =>
          operations!
            .split(/[ )]/)
            .some(
              (each) => each === operation || (each.endsWith("*") && operation.startsWith(each.slice(0, -1))),
            ) &&
          (!filters ||
            [...filters.matchAll(/^ {2}\((subpath|literal|regex) (".*")\)/gm)].some(([, kind, quoted]) => {
              const given = JSON.parse(quoted!);
              return kind === "regex"
                ? new RegExp(given).test(path)
                : path === given || (kind === "subpath" && path.startsWith(`${given}/`));
            })),
      )?.[1] === "allow";
    const settings = words.find((word) => word.startsWith("GIT_CONFIG_GLOBAL="))!.replace(/^\w+=/, "");
    const reads = [at("a.txt"), settings, at("app/.env"), join(home, ".gitconfig")];
    expect(reads.map((path) => allows("file-read-data", path))).toEqual([true, true, false, false]);
    const mayWrite = {
      read: [join(data, "tmp/a"), join(workspace.folder, "caches/a")],
      workspace: [at("a.txt")],
      repository: [at(".git/index.lock"), at(".git/refs/heads/a"), at(".git/worktrees/inner/HEAD")],
    };
    const never = [
      "app/.env",
      ".mcp.json",
      ".git/config",
      ".git/commondir",
      ".git/hooks/a",
      ".git/info/a",
      ".git/worktrees/inner/config.worktree",
      ".git/modules/a/config",
    ];
    const writes = [...Object.values(mayWrite).flat(), ...never.map(at), settings, join(home, "a")];
    expect(writes.filter((path) => allows("file-write-data", path))).toEqual(
      Object.values(mayWrite)
        .slice(0, Object.keys(mayWrite).indexOf(access) + 1)
        .flat(),
    );
    expect(allows("file-write-unlink", at("app"))).toBe(false);
    expect(profile.match(/\(allow network.*/g)).toEqual(
      ["bind (local", "outbound (remote"].map(
        (way) => `(allow network-${way} unix-socket (subpath "${data}/tmp")))`,
      ),
    );
  },
);
