// Every secret here is a fake, in a folder of the test's own.
import { linkSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { write } from "../support/folders";
import { allowing, create, edit, editorWith, openRepository, read, shell } from "./repository";

const each = (names: string[], text: string) => Object.fromEntries(names.map((name) => [name, text]));
const withFiles = (files: object) => ({ config: { ...allowing("shell").config, files } });
function link(target: string, path: string) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}

test("what other agents, editors and hook managers obey is protected, and code and prose are not", async () => {
  const hook = {
    hooks: { Stop: [{ hooks: [{ command: '"$CLAUDE_PROJECT_DIR"/scripts/stop.sh README.md' }] }] },
  };
  const { workspace, at, declined } = await openRepository({
    ".claude/settings.json": JSON.stringify(hook),
    ".git": "gitdir: store",
    "store/config": "[include]\n  path = ../team.ini",
    ...each(["scripts/stop.sh", "README.md", "AGENTS.md", "common/hooks.yml"], ""),
  });
  link("../AGENTS.md", at(".claude/CLAUDE.md"));
  link("../common/hooks.yml", at("web/lefthook.yml"));
  const guarded = `.claude/settings.local.json .CLAUDE/commands/a.md .claude./agents/a.md a/b/.codex/config.toml
    .agents/skills/a/SKILL.md .github/hooks/a.json .github/agents/a.agent.md .clinerules/hooks/PreToolUse
    .gemini/settings.json .windsurf/hooks.json .kiro/hooks/a.hook .roo/mcp.json .zed/tasks.json opencode.jsonc
    .opencode/plugins/a.ts .cursorignore lefthook-local.toml .config/lefthook.yml .pre-commit-config.yaml
    .lintstagedrc.json .husky/pre-push mise.local.toml .config/mise/config.toml .nvim.lua .direnv/a.rc
    .claude/rules/hooks.json .git/.claude/CLAUDE.md scripts/stop.sh common/hooks.yml store/HEAD team.ini`;
  const ordinary = `AGENTS.md CLAUDE.md README.md .claude/CLAUDE.md .claude/rules/style.md .clinerules/style.md
    .claude/worktrees/fix/src/a.ts .github/workflows/ci.yml .github/copilot-instructions.md .kiro/specs/a.md
    src/hooks/use-a.ts src/agents/claude.ts docs/lefthook.md promise.toml package.json .config/nextest.toml`;
  const isHeld = (name: string) => Boolean(workspace.files.locate(name).writeRisk);
  expect(guarded.split(/\s+/).filter((name) => !isHeld(name))).toEqual([]);
  expect(ordinary.split(/\s+/).filter(isHeld)).toEqual([]);
  expect((await declined(edit(".claude/settings.json", "Stop", "SessionStart"))).reasons).toContain(
    "protected",
  );
});

test("a secret stays hidden by every way in, whatever makes it one", async () => {
  const hidden = [
    "config/prod.yaml",
    "vault/a/b.txt",
    "a/b.sealed",
    "real/db.ini",
    "plain/local.txt",
    "node_modules/a/.env",
    "notes/private.md",
  ];
  const others = ["soft.txt", "hard.txt", "hard-env.txt", "web/.env.local", "linked/db.ini"];
  const editor = {
    ...editorWith(() => []),
    stalePaths: async () => [repository.at("config/prod.yaml")],
    diagnostics: () =>
      [...hidden, ...others].map((name) => ({
        path: repository.at(name),
        line: 1,
        severity: "error" as const,
        message: "canary",
      })),
  };
  const repository = await openRepository(
    { ...each([...hidden, "api/.env"], "canary\n"), "config/dev.yaml": "open\n" },
    withFiles({ secret: ["config/prod.yaml", "/vault", "*.sealed", "linked/*.ini", "notes/**"] }),
    { editor },
  );
  const { at, git, use, steps, workspace } = repository;
  link("config/prod.yaml", at("soft.txt"));
  link("real", at("linked"));
  link("../plain/local.txt", at("web/.env.local"));
  linkSync(at("config/prod.yaml"), at("hard.txt"));
  linkSync(at("api/.env"), at("hard-env.txt"));
  git("init");
  git("add", ".");
  git("commit", "-m", "First");

  const names = [
    ...hidden,
    ...others,
    "./config/../config/prod.yaml",
    "CONFIG/Prod.yaml",
    at("vault/new.txt"),
  ];
  expect(names.filter((name) => !workspace.files.locate(name).readRisk)).toEqual([]);
  await repository.declined(read("./config/prod.yaml"));
  expect(await use("search_files", { pattern: "cana.y|^open" })).toBe("config/dev.yaml:1:open");
  expect(await use("diagnostics")).toContain("no errors");
  const editing = steps([edit("config/prod.yaml", "canarx", "")]);
  await repository.answer();
  await editing;
  const show = `cat ${[...hidden, ...others].join(" ")} config/dev.yaml; grep -Rs cana.y .; git diff`;
  const results = await steps([
    shell(show),
    shell("rm web/.env.local linked; mv config c; mv vault v; chmod 0 plain real", "workspace"),
    shell(`chmod 700 plain real; ${show}`, "workspace"),
  ]);
  for (const result of [results[0], results[2]]) expect(result!.text).toContain("\nopen");
  expect(JSON.stringify(repository.model.requests)).not.toContain("canary");

  link("notes/private.md", at("AGENTS.md"));
  expect(() => workspace.setup.guidance()).toThrow("files.secret");
});

test("files.protected holds edits and stops commands, and leaves reading alone", async () => {
  const { steps, declined, text, has, at } = await openRepository(
    each(["deploy/a/run.sh", "db/1.sql", "db/notes.txt"], "kept"),
    withFiles({ protected: ["deploy/**", "db/*.sql"] }),
  );
  linkSync(at("db/1.sql"), at("twin.txt"));
  for (const name of ["deploy/a/run.sh", "Deploy/new.sh", "db/2.sql"])
    expect((await declined(create(name, "new"))).reasons).toContain("files.protected");
  const line =
    "for f in deploy/a/run.sh deploy/b db/1.sql db/2.sql db/notes.txt twin.txt; do echo new > $f; done; mv db d";
  const [shown] = await steps([read("db/1.sql"), shell(line, "workspace")]);
  expect([shown!.text, text("deploy/a/run.sh"), text("db/1.sql"), text("db/notes.txt")]).toEqual([
    "kept",
    "kept",
    "kept",
    "new\n",
  ]);
  expect(["deploy/b", "db/2.sql"].filter(has)).toEqual([]);
});

test("files.notSecret and files.readable open what they name, for reading, and no more", async () => {
  const { steps, declined, workspace, home, data, at } = await openRepository(
    {
      ...each(["tests/a/.env", "tests/.ssh/known_hosts"], "open\n"),
      ...each([".env", "tests/live/.env", "tests/.ssh/id_rsa"], "canary"),
    },
    withFiles({
      notSecret: ["tests/**/.env", "fixture.env", "./sample/.env", "known_hosts", "~/.holdfast/**"],
      secret: ["tests/live", "~/sdk/licence.txt", "*.sealed"],
      readable: ["~/sdk", "../data/**/*.h", "~/Library/Android", "~/.holdfast", "./vendor"],
    }),
  );
  const open = [
    "tests/a/.env",
    "tests/.ssh/known_hosts",
    "~/sdk/lib/a.txt",
    "../data/x/a.h",
    "~/Library/Android/a.txt",
  ];
  const shut = [
    "~/sdk/.env",
    "~/sdk/deep/er/.aws/config",
    "~/sdk/licence.txt",
    "~/sdk/a/b.sealed",
    "~/sdk2/a.txt",
    "../data/x/a.c",
    "~/Library/Mail/a.txt",
    "~/.holdfast/note",
  ];
  const place = (name: string) => (name.startsWith("~") ? join(home, name.slice(1)) : at(name));
  for (const name of open) write(place(name), "open\n");
  for (const name of shut) write(place(name), "canary");
  link("../.env", at("sample/.env"));
  link(".env", at("fixture.env"));
  link(data, at("vendor"));
  link("../sdk2/a.txt", join(home, "sdk/out.txt"));
  shut.push(
    ".env",
    "tests/live/.env",
    "tests/.ssh/id_rsa",
    "sample/.env",
    "fixture.env",
    "vendor/x/a.c",
    "~/sdk/out.txt",
  );

  expect(shut.filter((name) => !workspace.files.locate(name).readRisk)).toEqual([]);
  const results = await steps([
    ...open.map((name) => read(name)),
    shell(`cat ${[...open, ...shut].join(" ")} 2>/dev/null; echo new > ~/sdk/lib/a.txt`, "workspace"),
  ]);
  const command = results.pop()!.text;
  expect(results.map(({ text }) => text)).toEqual(open.map(() => "open\n"));
  expect(command).toContain("open\n".repeat(open.length));
  expect(command).toMatch(/^(?!.*canary).*(Read-only file system|not permitted)/s);
  expect((await declined(create("~/sdk/lib/a.txt", "new"))).reasons).toContain("outside the workspace");
});

test("whatever is in files.secret is held, however its path is spelled and whatever notSecret says", async () => {
  const { workspace, root } = await openRepository(
    {},
    withFiles({ secret: ["conf/**/*.y?ml"], notSecret: ["**"] }),
  );
  const name = fc.stringMatching(/^[a-z][\w .()[\]é-]{0,8}$/);
  const spelled = fc.tuple(
    fc.constantFrom("", "./", "x/../", `${root}/`, "../project/"),
    fc.constantFrom("conf", "CONF"),
    fc.array(name, { minLength: 1, maxLength: 3 }),
  );
  fc.assert(
    fc.property(spelled, ([start, top, names]) => {
      const path = `${start}${top}/${names.join("//")}`;
      expect(
        [".yaml", ".txt"].map((ending) => Boolean(workspace.files.locate(path + ending).readRisk)),
      ).toEqual([true, false]);
    }),
    { seed: 1, numRuns: 50 },
  );
});
