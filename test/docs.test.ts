import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { readHoldfastFile } from "../src/config/holdfast-file";
import { makeFolder, repository, write } from "./support/folders";

const pages = [
  "README.md",
  "CHANGELOG.md",
  "example/README.md",
  ...readdirSync(join(repository, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
].map((name) => ({ name, text: readFileSync(join(repository, name), "utf8") }));
const found = (pattern: RegExp, among = pages) =>
  among.flatMap(({ name, text }) =>
    Array.from(text.matchAll(pattern), ([, match]) => [name, match!] as const),
  );

const configurations = [
  ...found(/^```jsonc\n(.*?)^```/gms).map(([name, text]) => [
    name,
    /^\{(\n| "(?!tool"))/.test(text) ? text : `{"rules": [${text}]}`,
  ]),
  ...found(/`(\{ "(?:command|url)": .*? \})`/g).map(([name, entry]) => [
    name,
    `{"workers": {"a": ${entry}}}`,
  ]),
];

test.each(configurations)("a configuration in %s loads", (_name, text) => {
  const file = join(makeFolder(), "config.json");
  write(file, text!);
  const { clauses, problems } = readHoldfastFile(file);
  expect(problems).toEqual([]);
  expect(clauses).not.toEqual([]);
});

test("every link leads to a page, and to a heading that it has", () => {
  const broken = found(/\]\((?!https:)([^)]+)\)/g).filter(([name, link]) => {
    const [path, anchor] = link.split("#");
    const file = join(repository, path ? join(dirname(name), path) : name);
    if (!existsSync(file)) return true;
    const headings = Array.from(readFileSync(file, "utf8").matchAll(/^#+ (.*)/gm), ([, heading]) =>
      heading!
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
    return anchor !== undefined && !headings.includes(anchor);
  });
  expect(broken).toEqual([]);
});

test("every command that the pages name exists", () => {
  const { contributes } = JSON.parse(readFileSync(join(repository, "package.json"), "utf8"));
  const titles = contributes.commands.map(({ title }: { title: string }) => title);
  expect(found(/\*\*Holdfast: (.*?)\*\*/g).filter(([, title]) => !titles.includes(title))).toEqual([]);
});

test("the reading path is about 6,000 lines long", () => {
  const architecture = pages.filter(({ name }) => name === "docs/architecture.md");
  const files = found(/^\| \d+ \| \[.*?\]\(\.\.\/(src\/.*?)\)/gm, architecture).map(([, file]) => file);
  const lines = files
    .map((file) => readFileSync(join(repository, file), "utf8").trimEnd().split("\n").length)
    .reduce((sum, count) => sum + count, 0);
  expect(files).toEqual([...new Set(files)]);
  expect(lines).toBeGreaterThanOrEqual(5_000);
  expect(lines).toBeLessThanOrEqual(7_000);
});

test("every file that the pages for contributors name by its folder exists", () => {
  const among = pages.filter(({ name }) => /architecture|contributing/.test(name));
  const exists = (path: string) =>
    ["", "src", "src/harness", "src/models"].some((folder) => existsSync(join(repository, folder, path)));
  expect(found(/`([\w-]+\/[\w./-]+\.(?:tsx?|[cm]js))`/g, among).filter(([, path]) => !exists(path))).toEqual(
    [],
  );
});
