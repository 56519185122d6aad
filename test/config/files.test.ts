import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { Configuration, type ConfigurationOptions } from "../../src/config/configuration";
import { configSchema } from "../../src/config/schema";
import { awaitsAcceptance } from "../../src/core/policy";
import { makeFolder, write } from "../support/folders";

const own = ".holdfast/config.json";
const noGuards: never[] = [];
const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, "utf16le");

function open(files: Record<string, string | Buffer | object>, options: Partial<ConfigurationOptions> = {}) {
  const folder = makeFolder();
  const [root, userHome] = [join(folder, "my project"), join(folder, "user")];
  const pathOf = (name: string) => (name.startsWith("~/") ? join(userHome, name.slice(2)) : join(root, name));
  for (const [name, content] of Object.entries(files)) write(pathOf(name), content);
  const env = { HOME: userHome, TOKEN: "t0ken", ...options.env };
  const home = join(userHome, ".holdfast");
  const config = new Configuration({
    root,
    home,
    folder: join(folder, "state"),
    guards: () => noGuards,
    isTrusted: () => true,
    acceptOnce: true,
    ...options,
    env,
  });
  onTestFinished(() => config.close());
  const launches = () =>
    Object.fromEntries(config.current().workers.map(({ name, launch }) => [name, launch]));
  return { config, root, home, pathOf, launches, problems: () => config.problems([], []) };
}

test("the published JSON Schema is that of the code", async () => {
  const schema = { ...z.toJSONSchema(configSchema, { target: "draft-7" }), allowTrailingCommas: true };
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot("../../media/config.schema.json");
});

test.each([
  ["empties", (file: string) => write(file, "")],
  ["removes", rmSync],
])("the user's rules hold while an editor %s their file to save it", async (_how, begin) => {
  const text = '{ "rules": [{ "tool": "a__purge", "then": "deny" }] }';
  const { config } = open({ [`~/${own}`]: text });
  const editor = spawn("sh", ["-c", 'echo; read _; sleep 0.02; echo "$1" > "$0"', config.files.user, text]);
  await once(editor.stdout, "data");
  begin(config.files.user);
  editor.stdin.write("\n");
  expect(config.current().policy.rules).toMatchObject([{ action: "deny" }]);
  rmSync(config.files.user);
  expect(config.current().policy.rules).toEqual([]);
});

describe.each([
  [own, "workers", "${env:TOKEN}"],
  [".vscode/mcp.json", "servers", "${env:TOKEN}"],
  [".cursor/mcp.json", "mcpServers", "${env:TOKEN}"],
  [".mcp.json", "mcpServers", "${TOKEN}"],
])("%s", (file, list, token) => {
  const server = {
    command: "node",
    args: ["${workspaceFolder}/my tools/a.js", "http://x//y"],
    env: { A: token },
    envFile: "my vars.env",
  };
  const clean = JSON.stringify({ [list]: { "gpu box": server } }, null, 2);

  test.each<[string, (text: string) => string | Buffer]>([
    ["as it is", (text) => text],
    ["with a BOM", (text) => `\uFEFF${text}`],
    ["in UTF-16", utf16],
    ["in big-endian UTF-16", (text) => utf16(text).swap16()],
    ["with CRLF", (text) => text.replaceAll("\n", "\r\n")],
    ["with comments", (text) => text.replaceAll("{\n", "{ // why\n/* and how */\n")],
    ["with trailing commas", (text) => text.replace(/(["\]}])(\n\s*[\]}])/g, "$1,$2")],
  ])("reads the same %s", (_name, save) => {
    const t = open({
      [file]: save(clean),
      "my vars.env": save('A=loses\n  \nB="two wörds"\n  # note\nC=3\n'),
    });
    expect(t.problems()).toEqual([]);
    expect(t.launches()["gpu box"]).toMatchObject({
      command: "node",
      args: [`${t.root}/my tools/a.js`, "http://x//y"],
      cwd: t.root,
    });
    expect((t.launches()["gpu box"] as any).env).toEqual({ A: "t0ken", B: "two wörds", C: "3" });
  });
});

test("files and hosts are read without stray spaces, and with either kind of slash", () => {
  const t = open({ [own]: { files: { secret: [" config\\*.yaml\u00A0"] }, hosts: [" pypi.org "] } });
  expect(t.config.current()).toMatchObject({
    files: { secret: ["config/*.yaml"] },
    policy: { hosts: ["pypi.org"] },
  });
});

describe("a fault in config.json stops runs, naming its line", () => {
  test.each<[string, string | Buffer, number, string]>([
    ["a misspelt key", '{\n"rulez": []\n}', 2, '"rulez" is not a known key'],
    [
      "a misspelt key of a rule",
      '{"rules": [\n{"tool": "a", "then": "allow",\n"wen": "false"}]}',
      3,
      '"wen" is not a known key',
    ],
    [
      "a wrong verdict",
      '{"rules": [\r\n{"tool": "a",\r\n"then": "block"}]}',
      3,
      '"deny"|"reject"|"ask"|"read"|"allow"',
    ],
    ["a missing key", '{"rules": [\n{"then": "deny"}]}', 2, "rules.0.tool"],
    [
      "a bad expression",
      '{"rules": [{"tool": "a", "then": "deny",\n"when": "args.n >"}]}',
      2,
      "not a valid condition",
    ],
    [
      "an unknown variable",
      '{"rules": [{"tool": "a", "then": "deny",\n"when": "amount > 5"}]}',
      2,
      "Unknown variable: amount",
    ],
    [
      "an expression that is no condition",
      '{"rules": [{"tool": "a", "then": "deny",\n"when": "1 + 1"}]}',
      2,
      "not true or false",
    ],
    ["a key given twice", '{"rules": [],\n"rules": []}', 2, '"rules" is given twice'],
    ["a missing comma", '{"maxSteps": 1\n"rules": []}', 2, "comma expected"],
    [
      "both a command and an address",
      '{"workers": {\n"a": {"command": "x", "url": "http://a"}}}',
      2,
      "not both",
    ],
    [
      "Latin-1",
      Buffer.from('{"rules": [{"tool": "a", "when": "args.city == \'Zürich\'", "then": "deny"}]}', "latin1"),
      1,
      "not text in UTF-8",
    ],
    ["UTF-16 with no mark", Buffer.from("{}", "utf16le"), 1, "not text in UTF-8"],
    ["UTF-16 that is cut short", utf16("{} ").subarray(0, -1), 1, "not text in UTF-16LE"],
    ["a file past the limit", `{}${" ".repeat(2 ** 20)}`, 1, "limit of 1 MB"],
    ["endless nesting", "[".repeat(200_000), 1, "cannot be read"],
  ])("%s", (_name, text, line, cause) => {
    const t = open({ [own]: text });
    expect(t.config.current().policy.fault).toContain(`${t.pathOf(own)}:${line}: `);
    expect(t.problems()[0]).toMatchObject({
      line,
      severity: "error",
      message: expect.stringContaining(cause),
    });
  });

  test("a pipe in its place", () => {
    const t = open({});
    mkdirSync(dirname(t.pathOf(own)), { recursive: true });
    execFileSync("mkfifo", [t.pathOf(own)]);
    expect(t.config.current().policy.fault).toContain("not an ordinary file");
  });

  test("but a half-typed edit leaves the workers as they were", () => {
    const t = open({ [own]: { workers: { a: { command: "x" } } } });
    const before = t.launches();
    write(t.pathOf(own), '{"workers": {');
    expect(t.launches()).toEqual(before);
  });
});

test("a glob that matches no tool is a warning, once the worker it may mean has connected", () => {
  const t = open({
    [own]: '{"rules": [\n{"tool": "orders__refnud", "then": "deny"},\n{"tool": "order__*", "then": "deny"}]}',
  });
  const lines = (state: any) =>
    t.config
      .problems([{ name: "orders__refund" } as any], [{ name: "orders", state, tools: [] }])
      .map(({ line }) => line);
  expect([lines("starting"), lines("connected")]).toEqual([[3], [2, 3]]);
  expect(t.config.current().policy.fault).toBeUndefined();
});

describe("a rule that cannot do its job is a warning at its line", () => {
  const object = (properties: object, rest = {}) => ({ type: "object", properties, ...rest });
  const tools = Object.entries({
    orders__refund: object(
      { amount: {}, to: { $ref: "#/$defs/To" }, tags: { type: "object" } },
      { $defs: { To: object({ city: {} }) } },
    ),
    orders__note: object({ text: {} }, { additionalProperties: true }),
  }).map(([name, inputSchema]) => ({ name, inputSchema }) as any);
  const workers = [
    { name: "orders", state: "connected" },
    { name: "crm", state: "down" },
  ] as any;
  const problemsOf = (rule: object) =>
    open({
      [own]: `{"rules": [\n${JSON.stringify({ tool: "orders__*", then: "deny", ...rule })}]}`,
    }).config.problems(tools, workers);

  test.each<[object, string, boolean?]>([
    [{ tool: "ordrs__refund" }, '"ordrs__refund" matches no tool'],
    [{ tool: "crm", then: "ask" }, '"crm" matches no tool'],
    [{ tool: "orders__{refnud,note}" }, '"orders__refnud" matches no tool'],
    [{ tool: "orders__refnud", then: "allow" }, "matches no tool", false],
    [{ when: "args.amout < 5", then: "allow" }, "declares args.amout."],
    [{ when: "has(args.txt) && args.txt == ''" }, "declares args.txt."],
    [{ tool: "orders__refund", when: "'force' in args" }, "declares args.force."],
    [{ tool: "orders__refund", when: "args['to'].town == 'Bern'" }, "declares args.to.town."],
    [{ when: "args.amount * 2 > 5" }, "write 2.0 for 2"],
    [{ when: "args.text.matches('(')" }, "missing closing )"],
    [{ tool: "crm__*", when: "args.l.exists(x, x.matches('(?!a)'))" }, "RE2 does not accept"],
  ])("%j", (rule, message, weakensGate = true) => {
    expect(problemsOf(rule)).toMatchObject([
      { line: 2, severity: "warning", weakensGate, message: expect.stringContaining(message) },
    ]);
  });

  test.each([
    { when: "args.amount * 2.0 > 5 && args.to.city.matches('(?i)^z') && size(args.text) + 1 > 2" },
    { tool: "orders__refund", when: "args.tags.any == 1 || 'a' in args.tags" },
    { tool: "orders__note", when: "has(args.force)" },
    { tool: "crm__*", when: "args.unheard > 1" },
  ])("but not %j", (rule) => expect(problemsOf(rule)).toEqual([]));
});

describe("workers", () => {
  test("an envFile that is not text keeps its worker down, and is named", () => {
    const t = open({
      [own]: { workers: { a: { command: "x", envFile: "a.env" } } },
      "a.env": Buffer.from("A=ü", "latin1"),
    });
    expect(t.launches().a).toMatchObject({
      state: "down",
      reason: expect.stringContaining(`${t.pathOf("a.env")} cannot be read`),
    });
  });

  test("servers at the top level are read in .mcp.json, and a warning elsewhere", () => {
    const t = open({
      ".mcp.json": { $schema: "s", a: { command: "x" }, b: { url: "http://localhost/mcp" } },
      ".cursor/mcp.json": { mcpservers: { c: { command: "x" } } },
      ".vscode/mcp.json": { servers: {}, d: { command: "x" } },
    });
    expect(Object.keys(t.launches())).toEqual(["a", "b"]);
    expect(t.problems().map(({ message }) => message.split(".")[0])).toEqual([
      '"mcpservers" is not read',
      '"d" is not read',
    ]);
  });

  test("VS Code's servers start as they do there, and Cursor's keep their own PATH", () => {
    const args = ["~", "~a", "${workspaceFolder:my project}/a", "${workspaceFolder:other}", "${config:a.b}"];
    const t = open(
      {
        ".vscode/mcp.json": { servers: { a: { command: "~/x", args, cwd: "~/y", env: { PATH: "/more" } } } },
        ".cursor/mcp.json": { mcpServers: { b: { command: "x", env: { PATH: "/only" } } } },
      },
      { env: { PATH: "/bin" } },
    );
    const home = dirname(t.home);
    expect(t.launches()).toMatchObject({
      a: {
        command: `${home}/x`,
        args: [home, "~a", `${t.root}/a`, ...args.slice(3)],
        cwd: join(home, "y"),
        env: { PATH: `/bin${delimiter}/more` },
      },
      b: { env: { PATH: "/only" } },
    });
    expect(t.problems()).toMatchObject(
      args.slice(3).map((left) => ({ message: expect.stringContaining(left) })),
    );
  });

  test("the user's own start outside the repository, and the workspace's adds to an mcp.json", () => {
    const t = open({
      "~/.holdfast/config.json": {
        workers: { mine: { command: "npx" }, elsewhere: { description: "Not here" } },
      },
      ".mcp.json": { mcpServers: { github: { url: "${URL:-http://localhost/mcp}", type: "sse" } } },
      [own]: { workers: { github: { description: "Our code", headers: { A: "b" } } } },
    });
    expect(t.launches()).toMatchObject({
      mine: { cwd: t.home },
      github: { transport: "sse", url: "http://localhost/mcp", headers: { A: "b" } },
    });
    expect(t.config.current().workers.map(({ description }) => description)).toEqual([undefined, "Our code"]);
  });

  test("one bad entry in an mcp.json costs only itself", () => {
    const servers = {
      bad: { args: [] },
      off: { command: "x", disabled: true },
      good: { command: "x", env: { PORT: 80, GONE: null }, autoApprove: ["*"], sandboxEnabled: true },
    };
    const t = open({ ".vscode/mcp.json": { servers }, ".mcp.json": "{ broken" });
    expect(t.launches()).toEqual({
      good: { transport: "stdio", command: "x", args: [], env: { PORT: "80" }, cwd: t.root },
    });
    expect(t.problems().map(({ severity }) => severity)).toEqual(["warning", "warning", "warning"]);
    expect(t.config.current().policy).toMatchObject({ rules: [], fault: undefined });
  });

  test("a variable that is not set is named", () => {
    const t = open({
      [own]: { workers: { a: { command: "${env:NOPE}" } } },
      ".mcp.json": { mcpServers: { b: { command: "x", args: ["${NOPE}", "$NOPE"] } } },
    });
    expect(t.launches()).toMatchObject({
      a: { state: "down", reason: expect.stringContaining("NOPE is not set") },
      b: { args: ["${NOPE}", "$NOPE"] },
    });
    expect(t.problems()).toMatchObject([{ message: "The environment variable NOPE is not set." }]);
  });

  const withInputs = {
    ".vscode/mcp.json": {
      inputs: [
        { id: "api-key", type: "promptString", password: true },
        { id: "run", type: "command", command: "x" },
      ],
      servers: { a: { command: "x", env: { KEY: "${input:api-key}" } }, b: { command: "${input:run}" } },
    },
  };

  test("an input waits for its value, which goes to secret storage", async () => {
    const stored = new Map<string, string>();
    const secrets = {
      get: async (key: string) => stored.get(key),
      store: async (key: string, value: string) => void stored.set(key, value),
      delete: async () => {},
    };
    const t = open(withInputs, { secrets });
    expect(t.launches()).toMatchObject({
      a: { state: "waiting" },
      b: { reason: expect.stringContaining("editor command") },
    });
    await t.config.inputs.set(t.config.workerInputs()[0]!.key, "s3cret");
    expect(t.launches().a).toMatchObject({ env: { KEY: "s3cret" } });

    const [later, otherRepository] = [open({}, { secrets, root: t.root }), open(withInputs, { secrets })];
    await Promise.all([later, otherRepository].map(({ config }) => config.inputs.loaded()));
    expect([later.launches().a, otherRepository.launches().a]).toMatchObject([
      { env: { KEY: "s3cret" } },
      { state: "waiting" },
    ]);
  });

  test("with no secret storage an input comes from the environment", () => {
    expect(open(withInputs).launches().a).toMatchObject({
      reason: expect.stringContaining("Set HOLDFAST_INPUT_API_KEY"),
    });
    expect(open(withInputs, { env: { HOLDFAST_INPUT_API_KEY: "k" } }).launches().a).toMatchObject({
      env: { KEY: "k" },
    });
  });
});

describe("editing", () => {
  test("importing brings other tools' servers, and never their auto-approvals", async () => {
    const settings = process.platform === "darwin" ? "~/Library/Application Support" : "~/.config";
    const t = open({
      [`${settings}/Code/User/mcp.json`]: {
        inputs: [{ id: "k", default: "v" }],
        servers: { code: { command: "${input:k}" } },
      },
      [`${settings}/Claude/claude_desktop_config.json`]: { mcpServers: { claude: { command: "x" } } },
      "~/.cursor/mcp.json": { mcpServers: { cursor: { url: "http://localhost/mcp" } } },
      "~/.cline/data/settings/cline_mcp_settings.json": {
        mcpServers: {
          cline: { url: "http://localhost/sse", timeout: 60, autoApprove: ["drop"], alwaysAllow: ["drop"] },
        },
      },
    });
    await t.config.addWorkers("user", (await t.config.importable()).workers);
    expect(t.launches()).toMatchObject({
      code: { command: "v" },
      claude: { command: "x" },
      cursor: { transport: "http" },
      cline: { transport: "sse" },
    });
    expect(readFileSync(t.config.files.user, "utf8")).not.toContain("drop");
    expect(statSync(t.config.files.user).mode & 0o777).toBe(0o600);
    expect(await t.config.importable()).toEqual({ workers: [], faults: [] });
  });

  test("the user's own edit keeps comments and needs no acceptance", async () => {
    const t = open({ [own]: "{\n  // Mine\n}\n" }, { acceptOnce: false });
    await t.config.addWorkers("workspace", [{ name: "a", entry: { command: "x" } }]);
    await t.config.setEffect("a", "get*", "read");
    expect(t.config.current().workers).toMatchObject([
      { launch: { command: "x" }, effects: [{ glob: "get\\*", effect: "read" }] },
    ]);
    expect(readFileSync(t.pathOf(own), "utf8")).toContain("// Mine");
    await expect(t.config.addWorkers("workspace", [{ name: "a", entry: { command: "y" } }])).rejects.toThrow(
      "already a worker",
    );
  });

  test.each<[string, (text: string) => Buffer]>([
    ["UTF-8 with a mark", (text) => Buffer.from(`\uFEFF${text}`)],
    ["UTF-16", utf16],
    ["big-endian UTF-16", (text) => utf16(text).swap16()],
  ])("and leaves a file in %s so", async (_name, save) => {
    const text = "// Zürich\r\n{\r\n}\r\n";
    const [plain, t] = [open({ [own]: text }), open({ [own]: save(text) })];
    for (const { config } of [plain, t])
      await config.addWorkers("workspace", [{ name: "é", entry: { command: "x" } }]);
    expect(Object.keys(t.launches())).toEqual(["é"]);
    expect(readFileSync(t.pathOf(own))).toEqual(save(readFileSync(plain.pathOf(own), "utf8")));
  });

  test("and accepts nothing else on its way", async () => {
    const t = open({ [own]: { workers: { theirs: { command: "x" } } } }, { acceptOnce: false });
    await t.config.addWorkers("workspace", [{ name: "a", entry: { command: "x" } }]);
    expect(awaitsAcceptance(t.config.acceptance())).toBe(true);
    expect(t.launches().theirs).toMatchObject({ state: "waiting" });
  });
});
