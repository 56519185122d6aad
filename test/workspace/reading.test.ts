import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { PNG } from "pngjs";
import { describe, expect, test } from "vitest";
import { holdfast } from "../support/cli";
import { makeFolder, write } from "../support/folders";
import { call } from "../support/model-server";
import { edit, editorWith, openRepository, read, shell } from "./repository";

describe("read_file", () => {
  test("returns a small file exactly, and a long one in pages", async () => {
    const long = Array.from({ length: 2500 }, (_, index) => `line ${index + 1}\n`).join("");
    const { use } = await openRepository({
      "a.json": '{"a":1}\r\n',
      "long.txt": long,
      "wide.txt": "x".repeat(99_000),
    });
    expect(await use("read_file", { path: "a.json" })).toBe('{"a":1}\r\n');
    expect(await use("read_file", { path: "long.txt" })).toMatch(
      /line 2000\n\[Lines 1 to 2000 of 2500. .* 2001.]$/,
    );
    expect(await use("read_file", { path: "long.txt", offset: 2499, limit: 5 })).toBe(
      "line 2499\nline 2500\n[Lines 2499 to 2500 of 2500.]",
    );
    expect(await use("read_file", { path: "long.txt", offset: 2501 })).toContain("only 2,500 lines");
    expect(await use("read_file", { path: "wide.txt" })).toContain("too long, and was cut");
  });

  test("shows an image, and says what anything else is", async () => {
    const png = PNG.sync.write(new PNG({ width: 4, height: 4 }));
    const repository = await openRepository({ "dot.png": png, "a.bin": Buffer.of(1, 0, 2), "lib/a.txt": "" });
    execFileSync("mkfifo", [repository.at("pipe")]);
    symlinkSync("loop", repository.at("loop"));
    const [image, ...others] = await repository.steps(
      ["dot.png", "a.bin", "lib", "pipe", "gone", "loop"].map((path) => read(path)),
    );
    expect(image!.content).toMatchObject([{ type: "image", source: { data: png.toString("base64") } }]);
    const reasons = ["binary file", "is a folder", "a pipe", "does not exist", "symbolic links"];
    expect(others).toMatchObject(
      reasons.map((reason) => ({ isError: true, text: expect.stringContaining(reason) })),
    );
  });

  test("holds secret files and whatever is really outside, and gives them once approved", async () => {
    const repository = await openRepository({
      ".env": "TOKEN=canary",
      ".env.example": "TOKEN=",
      "tls/server.pem": "-----BEGIN PRIVATE KEY-----\ncanary",
      "tls/ca.pem": "-----BEGIN CERTIFICATE-----",
    });
    const outside = join(repository.data, "outside.txt");
    write(outside, "canary");
    symlinkSync(outside, repository.at("near.txt"));
    symlinkSync(".env", repository.at("settings.txt"));
    for (const path of [
      ".env",
      ".ENV",
      "settings.txt",
      "tls/server.pem",
      "near.txt",
      "../data/outside.txt",
      "~/x",
    ]) {
      expect((await repository.declined(read(path))).reasons).toMatch(/secrets|outside the workspace/);
    }
    await repository.declined(edit(".env", "TOKEN=guess", "x"));
    await repository.steps([read(".env.example"), read(".env_sample"), read("tls/ca.pem")]);
    expect(JSON.stringify(repository.model.requests)).not.toContain("canary");

    const reading = repository.steps([read("near.txt")]);
    expect((await repository.answer()).reasons.join()).toContain(outside);
    expect(await reading).toMatchObject([{ text: "canary" }]);
  });
});

describe("listing and searching", () => {
  const files = {
    ".gitignore": "built.ts\nout/\n",
    ".env": "needle=canary",
    ".env-prod": "needle=canary",
    "prod:1.key": "needle=canary",
    id_ed25519_deploy: "OPENSSH PRIVATE KEY needle",
    "service-account.json": "PRIVATE KEY needle",
    ".github/ci.yml": "needle: 1\r\n",
    "built.ts": "needle",
    "out/a.ts": "needle",
    "src/a.ts": "one\nneedle two\n",
    "src/deep/b c.css": "needle",
  };

  test("leave out what is ignored, whatever the glob, and searches leave out secrets", async () => {
    const { use } = await openRepository(files);
    expect(await use("search_files", { pattern: "needle" })).toBe(
      ".github/ci.yml:1:needle: 1\nsrc/a.ts:2:needle two\nsrc/deep/b c.css:1:needle",
    );
    expect(await use("search_files", { pattern: "needle", glob: "*.ts" })).toBe("src/a.ts:2:needle two");
    expect(await use("search_files", { pattern: "needle", glob: ".env" })).toBe("No matches.");
    expect(await use("search_files", { pattern: "1$" })).toBe(".github/ci.yml:1:needle: 1");
    expect(await use("list_files", { pattern: "**/*.{ts,css}" })).toBe("src/a.ts\nsrc/deep/b c.css");
    expect(await use("list_files", { pattern: "./src/" })).toBe("src/a.ts\nsrc/deep/b c.css");
    expect(await use("list_files", { pattern: "src/*" })).toBe("src/a.ts");
    expect(await use("list_files", { pattern: "../**" })).toBe("No files match.");
  });

  test("take a glob from the top, a whole path, and a name with brackets", async () => {
    const page = "app/(shop)/[id]/page.tsx";
    const { use, root } = await openRepository({ "a.ts": "x", "src/a.ts": "x", "-": "x", [page]: "x" });
    const expected = {
      "/src/*": ["src/a.ts"],
      "/a.ts": ["a.ts"],
      "./*.ts": ["a.ts"],
      "a.ts": ["a.ts", "src/a.ts"],
      "/": ["-", "a.ts", page, "src/a.ts"],
      "!/src": ["-", "a.ts", page],
      [`${root}/*.ts`]: ["a.ts"],
      "(shop)": [page],
      "app/(shop)/[id]": [page],
      "app/(shop)/**/*.tsx": [page],
    };
    for (const [glob, paths] of Object.entries(expected)) {
      const listed = (await use("list_files", { pattern: glob })).split("\n");
      expect(
        listed.filter((path) => !path.startsWith(".holdfast")),
        glob,
      ).toEqual(paths);
      const found = await use("search_files", { pattern: "^x$", glob });
      expect(found, glob).toBe(paths.map((path) => `${path}:1:x`).join("\n"));
    }
  });

  test("bound their answers, and explain a bad pattern", async () => {
    const many = Object.fromEntries(
      Array.from({ length: 600 }, (_, index) => [`many/${index}.txt`, "hay\n"]),
    );
    const wide = `${"x".repeat(50_000)}--flag${"x".repeat(50_000)}`;
    const { use, steps } = await openRepository({ ...many, "wide.js": wide });
    for (const glob of ["", "many"]) {
      expect((await use("search_files", { pattern: "hay", glob })).split("\n")).toHaveLength(201);
    }
    expect(await use("list_files")).toMatch(/wide.js\n\[And 102 more files/);
    expect(await use("search_files", { pattern: "--flag" })).toMatch(/^wide.js:1:…x{60}--flagx{174}…$/);
    expect(await steps([call("search_files", { pattern: "(" })])).toMatchObject([
      { isError: true, text: expect.stringContaining("unclosed group") },
    ]);
  });

  test("work on the command line with nothing on the PATH", async () => {
    const { root, env } = await openRepository(files);
    const { stdout } = await holdfast(
      { root, env: { ...env, PATH: "" } },
      "call",
      "search_files",
      '{"pattern":"two"}',
    );
    expect(stdout).toBe("src/a.ts:2:needle two\n");
  });
});

test("every folder of a multi-root workspace is inside it, with its own secrets", async () => {
  const second = makeFolder();
  write(join(second, "src/b.txt"), "needle");
  write(join(second, ".env"), "needle=canary");
  const editor = editorWith(() => [second]);
  const { use, steps, declined } = await openRepository({ "src/a.txt": "needle" }, {}, { editor });
  const other = join(second, "src/b.txt");
  expect(await use("search_files", { pattern: "needle" })).toBe(`${other}:1:needle\nsrc/a.txt:1:needle`);
  expect(await use("list_files", { pattern: "src/*.txt" })).toBe(`${other}\nsrc/a.txt`);
  expect(await use("list_files", { pattern: `${second}/src` })).toBe(other);
  expect(await use("search_files", { pattern: "needle", glob: second })).toBe(`${other}:1:needle`);
  const [, shown] = await steps([edit(other, "needle", "pin"), shell(`cd '${second}'; cat src/b.txt .env`)]);
  expect(shown!.text).toMatch(/^pin(?!.*canary)/s);
  expect((await declined(read(join(second, ".env")))).reasons).toContain("secrets");
});

test("the tools' descriptions stay under 4.5 KB", async () => {
  const { workspace } = await openRepository();
  const declared = workspace.files
    .tools()
    .map(({ name, description, inputSchema }) => [name, description, inputSchema]);
  expect(JSON.stringify(declared).length).toBeLessThan(4_500);
});
