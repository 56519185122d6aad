import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { launchClause } from "../../src/config/clauses";
import { Inputs } from "../../src/config/inputs";
import type { LaunchEntry } from "../../src/config/schema";
import { workerSpec } from "../../src/config/worker-specs";
import { makeFolder, write } from "../support/folders";
import { openWorkspace, until } from "../support/workspace";

const inputs = [{ id: "plain" }, { id: "hidden", password: true }];

function addressOf(entry: LaunchEntry, given: NodeJS.ProcessEnv = {}, root = "/srv/desk") {
  const env = { HOME: "/home/ana", ...given };
  const clause = launchClause(
    { worker: "w", dialect: "holdfast", place: { file: "", line: 1 } },
    entry,
    inputs,
  );
  const { address, launch } = workerSpec("w", [clause], {
    root,
    home: join(env.HOME, ".holdfast"),
    env,
    inputs: new Inputs(env),
    baseOf: () => root,
    declared: [],
    waitsFor: () => undefined,
    dependOn: () => {},
    found: { problems: [], inputs: [] },
  });
  expect(launch.transport).not.toBe("none");
  return address!;
}

const local = (...args: string[]) => ({ command: "node", args: ["server.mjs", ...args] });
const withEnv = (env: Record<string, string>) => ({ ...local(), env });
const remote = (url: string, headers = {}) => ({ url, headers });

test.each([
  [remote("https://crm.example/mcp"), "https://crm.example/mcp"],
  [
    remote("https://crm.example/eu/mcp?key=k", { "X-Team": "a" }),
    "https://crm.example/eu/mcp?… with X-Team #",
  ],
  [local("--port", "80", "${workspaceFolder}/a.db"), "node server.mjs --port … ${workspaceFolder}/a.db #"],
  [
    {
      command: "npx",
      args: ["-y", "@acme/db@1.2"],
      env: { A: "b", DSN: "postgres://u:p@prod:1/shop", TOKEN: "t" },
    },
    "npx -y @acme/db@1.2 with DSN=postgres://prod:1/shop, A #",
  ],
])("%j reads as %s", (entry, line) => {
  expect(addressOf(entry).replace(/#[\da-f]{12}$/, "#")).toBe(line);
});

/** Ways to write a launch that has a target and a secret. */
const launches: ((target: string, secret: string) => LaunchEntry)[] = [
  (target, secret) => remote(`https://${target}.example/mcp`, { Authorization: `Bearer ${secret}` }),
  (target, secret) => remote(`https://u:${secret}@crm.example/${target}/mcp`),
  (target, secret) => remote(`https://crm.example/mcp?api_key=${secret}&env=${target}`),
  (target, secret) => remote("https://crm.example/mcp", { "X-Tenant": target, "X-Api-Key": secret }),
  (target, secret) => withEnv({ DSN: `postgres://u:${secret}@${target}/db` }),
  (target, secret) => withEnv({ DSN: `postgres://db/shop?password=${secret}&host=${target}` }),
  (target, secret) => withEnv({ DB_SECRET: `password=${secret} host=${target}` }),
  (target, secret) => withEnv({ DB: `User=u;Password=${secret};Initial Catalog=${target}` }),
  (target, secret) => withEnv({ DB: `u:${secret}@tcp(${target})/shop` }),
  (target, secret) => withEnv({ AUTH0_TENANT: target, AWS_ACCESS_KEY_ID: secret }),
  (target, secret) =>
    withEnv({ HEADERS: JSON.stringify({ Authorization: `Bearer ${secret}`, team: target }) }),
  (target, secret) => withEnv({ PROJECT_KEY: target, GH: `ghp_0123456789abcdefghij${secret.length}` }),
  (target, secret) => local("--token", secret, "--no-auth", target),
  (target, secret) => local(`--password=${secret}`, `--env=${target}`),
  (target, secret) => local(`jdbc:sqlserver://${target};password=${secret}`),
  (target, secret) => local("--header", `X-Api-Key:${secret}`, `https://${target}.example`),
  (target, secret) => ({ command: "docker", args: ["run", "-e", `API_TOKEN=${secret}`, `shop:${target}`] }),
  (target, secret) => ({ command: "sh", args: ["-c", `TOKEN=${secret} serve --secret ${secret} ${target}`] }),
];
const secrets = fc.oneof(fc.stringMatching(/^zq[a-z]{3,12}$/), fc.stringMatching(/^zq[\w+.~!*-]{3,40}$/));
const targets = fc.oneof(fc.constantFrom("staging", "prod"), fc.uuid());
const seeded = { seed: 19, numRuns: 400 };

test("an address has no secret, outlasts a rotation and a move, and changes with its target", () => {
  const place = fc.constantFrom("literal", "variable", "input");
  const two = <Value>(each: fc.Arbitrary<Value>) => fc.uniqueArray(each, { minLength: 2, maxLength: 2 });
  fc.assert(
    fc.property(
      fc.constantFrom(...launches),
      place,
      two(targets),
      two(secrets),
      (launch, from, [a, b], [old, next]) => {
        const of = (target: string, secret: string, HOME = "/home/ana", root?: string) => {
          const entry = {
            literal: launch(target, secret),
            variable: launch("${env:WHERE}", "${env:WHAT}"),
            input: launch("${input:plain}", "${input:hidden}"),
          }[from];
          const env = {
            WHERE: target,
            WHAT: secret,
            HOLDFAST_INPUT_PLAIN: target,
            HOLDFAST_INPUT_HIDDEN: secret,
          };
          return addressOf(entry, { ...env, HOME }, root);
        };
        expect(of(a!, old!)).not.toContain("zq");
        expect(of(a!, next!, "/Users/bo b", "/Users/bo b/my desk")).toBe(of(a!, old!));
        expect(of(b!, old!)).not.toBe(of(a!, old!));
      },
    ),
    seeded,
  );
});

test("a value that may be a secret is bound and never shown", () => {
  const unclear: ((value: string) => LaunchEntry)[] = [
    (value) => local(value),
    (value) => local("-p", value),
    (value) => local(`-p${value}`),
    (value) => ({ command: "server", args: [value] }),
    (value) => withEnv({ THING: value }),
    (value) => withEnv({ HOOK: `https://hooks.example/${value}` }),
    (value) => withEnv({ DSN: `postgres://u:12/${value}@db/shop` }),
    (value) => remote(`https://${value}@crm.example/mcp`),
    (value) => remote("https://crm.example/mcp", { "X-Thing": value }),
  ];
  fc.assert(
    fc.property(fc.constantFrom(...unclear), secrets, fc.boolean(), (launch, value, isLiteral) => {
      const of = (X: string) => addressOf(launch(isLiteral ? X : "${env:X}"), { X });
      expect(of(value)).not.toContain("zq");
      expect(of(`${value}x`)).not.toBe(of(value));
    }),
    seeded,
  );
});

test("a whole connection string counts by where it leads, from a variable, a password input or an envFile", () => {
  const root = makeFolder();
  const entries = [
    withEnv({ DSN: "${env:DB_SECRET}" }),
    local("${input:hidden}"),
    { ...local(), envFile: ".env" },
  ];
  const of = (dsn: string) => {
    write(join(root, ".env"), `DSN=${dsn}\nCI_TOKEN=${dsn.length}\n`);
    return entries.map((entry) => addressOf(entry, { DB_SECRET: dsn, HOLDFAST_INPUT_HIDDEN: dsn }, root));
  };
  const staging = of("postgres://u:p@staging/db");
  expect(staging).toEqual(Array(3).fill(expect.stringContaining("postgres://staging/db")));
  expect(of("postgres://u:rota@ted@staging/db")).toEqual(staging);
  for (const other of ["postgres://u:p@prod/db", "postgres://v:p@staging/db"])
    expect(of(other).filter((address) => staging.includes(address))).toEqual([]);
});

test("another credential, or a live key for a test key, is another target", () => {
  const env = { A_TOKEN: "sk_test_1", B_TOKEN: "sk_test_2" };
  const of = (name: string, more = {}) =>
    addressOf(withEnv({ TOKEN: `\${env:${name}}` }), { ...env, ...more });
  expect(new Set([of("A_TOKEN"), of("B_TOKEN"), of("A_TOKEN", { A_TOKEN: "sk_live_1" })]).size).toBe(3);
});

test("paths in the clone and the home read the same everywhere, and a long launch is cut", () => {
  const of = (root: string, HOME: string, last = "a") => {
    const paths = ["${workspaceFolder}/a", "--in=${userHome}/b", "${env:HOME}/c", `${root}/d`];
    const args = [...paths, ...Array(50).fill("--more"), last];
    return addressOf(
      { command: "${workspaceFolder}/run", args, cwd: "tools", env: { PATH: HOME + root } },
      { HOME },
      root,
    );
  };
  expect(of("/home/bo/my (desk)", "/home/bo")).toBe(of("/ci/1", "/root"));
  expect(of("/ci/1", "/root", "b")).not.toBe(of("/ci/1", "/root"));
  expect(of("/ci/1", "/root").length).toBeLessThan(220);
});

test("a worker's tools have its address, and follow a change", async () => {
  const configOf = (host: string) => ({ workers: { a: { env: { DSN: `postgres://u:p@${host}/db` } } } });
  const t = await openWorkspace({ workers: ["a"], config: configOf("staging") });
  const address = () => t.workspace.tools().find(({ name }) => name === "a__write")?.workerAddress;
  await t.ready();
  expect(address()).toContain("DSN=postgres://staging/db");
  t.configure(configOf("prod"));
  await until(() => address()?.includes("DSN=postgres://prod/db"));
});
