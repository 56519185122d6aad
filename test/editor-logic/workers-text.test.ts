import { describe, expect, test } from "vitest";
import { type QuestionField } from "../../src/core/worker";
import {
  parseEntry,
  planImports,
  suggestName,
  withSecretsAsInputs,
} from "../../src/editor/workers/definitions";
import { findFault, readTyped } from "../../src/editor/workers/fields";
import { shareableLog } from "../../src/editor/workers/sharing";

const { raw } = String;

describe("a typed command line", () => {
  test.each<[NodeJS.Platform, string, string[]]>([
    ["linux", `  npx  -y "a b" 'c "d"' --dir='e f' ""`, ["npx", "-y", "a b", 'c "d"', "--dir=e f", ""]],
    ["darwin", raw`node My\ Files/a.js "say \"hi\""`, ["node", "My Files/a.js", 'say "hi"']],
    ["linux", raw`node C:\new\tools\a.js`, ["node", raw`C:\new\tools\a.js`]],
    ["linux", "run ~/a $HOME/b '$HOME' a~b", ["run", "${userHome}/a", "${env:HOME}/b", "$HOME", "a~b"]],
    ["linux", "proxy https://a.example/?b=1&c=%E2%80%A6", ["proxy", "https://a.example/?b=1&c=%E2%80%A6"]],
    [
      "win32",
      raw`"C:\Program Files\x.exe" "D:\a b\" \\nas\c`,
      [raw`C:\Program Files\x.exe`, "D:\\a b\\", raw`\\nas\c`],
    ],
    ["win32", raw`C:\Program Files\nodejs\node.exe a.js`, [raw`C:\Program Files\nodejs\node.exe`, "a.js"]],
    ["win32", raw`C:\bin\run.exe tools\b.exe`, [raw`C:\bin\run.exe`, raw`tools\b.exe`]],
    ["win32", raw`node C:\O'Brien\a.js %APPDATA%\b`, ["node", raw`C:\O'Brien\a.js`, "${env:APPDATA}\\b"]],
  ])("on %s, %s", (platform, line, [command, ...args]) => {
    expect(parseEntry(line, platform)).toEqual({ command, args });
  });

  test.each([
    ["", "Give a command"],
    ["A=1", "Give a command"],
    ["node 'a", "not closed"],
    ["cd a && node b", "No shell"],
    ["node a > log", "No shell"],
    ["ftp://example.com", "http or https"],
  ])("%j is refused", (line, complaint) => {
    expect(() => parseEntry(line, "linux")).toThrow(complaint);
  });

  test.each([
    ["npx -y @modelcontextprotocol/server-filesystem@latest /data", "filesystem"],
    ["npx @playwright/mcp@latest", "playwright"],
    ["uvx mcp-server-git", "git"],
    ["node workers/orders.mjs", "orders"],
    ["https://mcp.linear.example/sse", "linear"],
    ["http://127.0.0.1:3000/mcp", "worker"],
    ["http://localhost:3000/mcp", "worker"],
    ["node /opt/weather/dist/index.js", "weather"],
    ["node server.js", "worker"],
    ["python3 -m weather", "weather"],
    ["uv --directory /opt/weather run main.py", "weather"],
    ["npx -y @acme/dbhub --dsn postgres://me:secret@db.example/shop", "dbhub"],
    ["npx -y tickets settings.json", "tickets"],
    ["npx mcp-remote https://mcp.linear.example/sse", "linear"],
    ["docker run -i --rm -e TOKEN ghcr.io/acme/github-mcp-server:1.2", "github"],
    ["/usr/local/bin/Billing --api-key mcp.secret", "billing"],
  ])("%s suggests the name %s", (line, name) => {
    expect(suggestName(parseEntry(line))).toBe(name);
  });
});

test("imports share neither a name nor, across files, an input", () => {
  const found = (name: string, source: string, url: string) => ({
    name,
    source,
    file: source,
    entry: { url: `${url}?key=\${input:key}` },
    inputs: [{ id: "key" }],
  });
  const plan = planImports(
    [
      found("a", "VS Code", "one"),
      found("b", "VS Code", "two"),
      found("a", "Cursor", "three"),
      found("a-cursor", "Cursor", "four"),
    ],
    { names: ["b"], inputIds: ["key"] },
  );
  expect(plan.map(({ name, entry, inputs }) => [name, entry.url, inputs])).toEqual([
    ["a", "one?key=${input:key-2}", [{ id: "key-2" }]],
    ["b-vs-code", "two?key=${input:key-2}", [{ id: "key-2" }]],
    ["a-cursor-2", "three?key=${input:key-3}", [{ id: "key-3" }]],
    ["a-cursor", "four?key=${input:key-3}", [{ id: "key-3" }]],
  ]);
});

test.each<[Partial<QuestionField>, string, string | undefined]>([
  [{ type: "number" }, "0x10", "Give a number."],
  [{ type: "number", minimum: 0 }, "0", undefined],
  [{ type: "integer", maximum: 12 }, "13", "Give at most 12."],
  [{ required: true }, " ", "This needs an answer."],
  [{ minLength: 3 }, "", undefined],
  [{ minLength: 3 }, "😀😀", "Give at least 3 characters."],
  [{ format: "email" }, "nobody", "Give an email address."],
  [{ format: "date" }, "2027-02-30", "Give a date, such as 2027-01-31."],
  [{ format: "date-time" }, "2027-02-28T10:00:00+01:00", undefined],
])("the field %j, given %j", (shape, typed, fault) => {
  const field: QuestionField = { name: "f", label: "F", type: "string", required: false, ...shape };
  expect(findFault(field, readTyped(field, typed))).toBe(fault);
});

test.each<[string | object, string[]]>([
  ["npx server --api-key aaaa --token=bbbb --max-tokens 100 --key ./id.pem", ["aaaa", "bbbb"]],
  ["docker run -e DB_PASS=aaaa -e TOKEN image postgres://me:bbbb@db/x", ["aaaa", "bbbb"]],
  [`npx remote --header "Authorization: Bearer aaaa" '{"apiKey":"bbbb","n":"1"}'`, ["aaaa", "bbbb"]],
  ["DB=mysql://me:aaaa@db TOKEN=$TOKEN server sk-0123456789abcdefgh", ["sk-0123456789abcdefgh", "aaaa"]],
  [
    "https://a.example/s/Zm9vYmFyMTIzNDU2Nzg5MEFCQ0RFRg/mcp?api_key=aaaa&v=2",
    ["Zm9vYmFyMTIzNDU2Nzg5MEFCQ0RFRg", "aaaa"],
  ],
  [
    { headers: { Authorization: "Bearer aaaa", A: "${input:token}" }, oauth: { clientSecret: "b b" } },
    ["Bearer aaaa", "b b"],
  ],
])("the keys in %j become inputs, which give the same definition back", (given, keys) => {
  const entry = typeof given === "string" ? parseEntry(given, "linux") : given;
  const { entry: written, inputs = [] } = withSecretsAsInputs({ name: "w", entry }, []);
  expect(inputs.map(({ value }) => value)).toEqual(keys);
  const text = JSON.stringify(written);
  expect(keys.filter((key) => text.includes(key))).toEqual([]);
  const filled = inputs.reduce((all, { id, value }) => all.replaceAll(`\${input:${id}}`, value!), text);
  expect(JSON.parse(filled)).toEqual(entry);
});

test("a log for sharing has nothing that a worker printed while it could be called", () => {
  const log = [
    "T0 private, from before the log's first line",
    "T1 Holdfast: starting. Its process exited with code 1. It said: private",
    "T2 Cannot find module",
    "T3 Holdfast: down. Its process exited with code 1. It said: Cannot find module",
    "T4 Holdfast: connected.",
    "T5 private\nand more",
  ];
  expect(shareableLog(log.join("\n"))).toEqual([
    "(1 line left out, printed while it was connected)",
    "T1 Holdfast: starting. Its process exited with code 1.",
    log[2],
    log[3],
    log[4],
    "(2 lines left out, printed while it was connected)",
  ]);
});
