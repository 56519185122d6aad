import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { callsOf } from "../../src/core/view";
import { limits } from "../../src/scripts/limits";
import { repository, write } from "../support/folders";
import { call } from "../support/model-server";
import { until } from "../support/workspace";
import { allowWrites, imports, openScripts, script, writeFiles } from "./support";

describe("what a script has", () => {
  test("no files, network, processes or environment, and nothing left by an earlier run", async () => {
    const t = await openScripts();
    await t.run("globalThis.leftOver = 1;");
    const { structured } = await t.run(`
      const names = ["process", "require", "fetch", "Buffer", "WebAssembly", "std", "os", "leftOver"];
      const loads = await Promise.allSettled(["node:fs", "holdfast:runtime", "./main.ts"].map((name) => import(name)));
      return [names.filter((name) => name in globalThis), loads.map(({ status }) => status)];`);
    expect(structured).toEqual([[], ["rejected", "rejected", "rejected"]]);
  });

  test("console, timers, URL and text encoding", async () => {
    const t = await openScripts();
    const result = await t.run(`
      const order: string[] = [];
      clearTimeout(setTimeout(() => order.push("cleared"), 0));
      setTimeout((word) => order.push(word), 0, "timeout");
      await new Promise<void>((resolve) => {
        const interval = setInterval(() => order.push("tick") === 3 && (clearInterval(interval), resolve()), 5);
      });
      console.log("sum", 1, { a: [2n] }, new Set([3]), new Error("no"));
      const url = new URL("../b?q=é", "https://example.com/x/y/");
      const bytes = new TextEncoder().encode("é");
      return [order, url.href, new URLSearchParams(url.search).get("q"), [...bytes], new TextDecoder().decode(bytes), structuredClone([1])];`);
    expect(result.structured).toEqual([
      ["timeout", "tick", "tick"],
      "https://example.com/x/b?q=%C3%A9",
      "é",
      [195, 169],
      "é",
      [1],
    ]);
    expect(result.log).toBe('sum 1 {"a":["2"]} [3] Error: no\n');
  });

  test("only the tools that it lists, that its caller lists and that no rule denies", async () => {
    const probe = `
      const tryIt = (name) => { try { return tools[name]({ id: name }) && "ran"; } catch (error) { return error.name; } };
      return [listTools().map(({ name }) => name), ...["a__read", "b__read", "a__purge"].map(tryIt)];`;
    const t = await openScripts(
      { "scripts/inner.ts": script(probe, { tools: ["a__*", "b__*"] }) },
      { workers: ["a", "b"], config: { rules: [{ tool: "*__purge", then: "deny" }] } },
    );
    const expected = [["a__read", "a__write"], "ran", "ToolNotAllowed", "ToolNotAllowed"];
    expect((await t.run(probe, { tools: ["a__*"] })).structured).toEqual(expected);
    expect(
      (await t.run("return tools.script__inner();", { tools: ["a__*", "script__inner"] })).structured,
    ).toEqual(expected);
    expect(t.arrivedIds()).toEqual(["a__read", "a__read"]);
  });

  test("a run ends only when its calls have, and a failure that nobody awaited fails it", async () => {
    const t = await openScripts({}, { workers: ["a"], config: allowWrites });
    const quiet = await t.run(
      "asyncTools.a__write({ id: 1, delayMs: 50 }).then(() => tools.a__write({ id: 2 })); return 7;",
    );
    expect([quiet.structured, t.writes()]).toEqual([7, [1, 2]]);
    const failed = await t.run('asyncTools.a__write({ id: 3, ending: "fail" }); return 7;');
    expect(failed.outcome).toBe("failed");
    expect(failed.text).toMatch(/Nothing awaited.*ToolCallError: a__write.*main\.ts:3/s);
  });

  test("a key makes a write happen once", async () => {
    const t = await openScripts({}, { workers: ["a"], config: allowWrites });
    const once = 'return tools.a__write({ id: 1 }, { key: "k" });';
    expect((await t.run(once)).structured).toBe("a write 1 #1");
    expect((await t.run(once)).structured).toBe("a write 1 #1");
    expect((await t.run(once.replace("id: 1", "id: 2"))).text).toContain("ToolCallError");
    expect(t.writes()).toEqual([1]);
  });
});

describe("limits", () => {
  const second = { timeoutSeconds: 0.2 };
  test.each([
    ["a loop", "for (;;) try { for (;;); } catch {}", second, "more than 0.2 s of its own time"],
    ["a loop of promises", "for (;;) await 0;", second, "its own time"],
    ["an interval", "setInterval(() => {}, 10); await new Promise(() => {});", second, "its own time"],
    ["a regular expression", '/(a+)+b/.test("a".repeat(80));', second, "its own time"],
    [
      "memory",
      "const all = []; for (;;) try { all.push(new Uint8Array(2 ** 24)); } catch {}",
      {},
      "128 MiB of memory",
    ],
    ["the stack", "const dive = (): number => dive() + 1; dive();", {}, "RangeError"],
    ["calls", "for (;;) try { asyncTools.a__read({}); } catch {}", {}, "more than 10,000 calls"],
    ["timers", "for (;;) clearTimeout(setTimeout(Object));", {}, "more than 100,000 timers"],
    [
      "arguments",
      'tools.a__read({ id: "x".repeat(5e6) });',
      {},
      "arguments of a__read are larger than 4 MiB",
    ],
    ["the returned value", 'return "x".repeat(5e6);', {}, "returned value is larger than 4 MiB"],
    [
      "bytes in all",
      'const id = "x".repeat(4e6); for (;;) asyncTools.a__read({ id });',
      {},
      "more than 64 MiB",
    ],
    ["a promise that hangs", "await new Promise(() => {});", {}, "nothing will settle"],
    ["a value that is not JSON", "return 1n;", {}, "cannot be written as JSON"],
  ])("%s", async (_name, body, meta, message) => {
    const t = await openScripts();
    const result = await t.run(body, meta);
    expect(result.text).toContain(message);
    expect([result.outcome, result.resumable]).toEqual(["failed", undefined]);
    expect((await t.run("return 1;")).structured).toBe(1);
  });

  test("scripts call each other ten deep", async () => {
    const down = "return input.left === 1 ? 1 : 1 + tools.script__down({ left: input.left - 1 });";
    const t = await openScripts({ "scripts/down.ts": script(down, { input: { type: "object" } }) });
    expect((await t.start("down", { left: 10 })).structured).toBe(10);
    const { outcome, resumable, text } = await t.start("down", { left: 11 });
    expect([outcome, resumable, text]).toEqual([
      "failed",
      undefined,
      expect.stringContaining("only 10 deep"),
    ]);
  });

  test("scripts that call each other share one count of calls", async () => {
    const t = await openScripts({
      "scripts/inner.ts": script(
        `for (let n = 0; n < ${limits.calls}; n++) asyncTools.todo({ action: "list" });`,
      ),
    });
    expect((await t.run("tools.script__inner();")).text).toContain("more than 10,000 calls");
    expect(callsOf(t.chat.view.runs[0]!)).toHaveLength(2);
  });

  test("only so many scripts run at once", async () => {
    // Forty threads would take a small machine seconds to start.
    const { scriptsAtOnce } = limits;
    Object.assign(limits, { scriptsAtOnce: 3 });
    onTestFinished(() => void Object.assign(limits, { scriptsAtOnce }));
    const t = await openScripts({ "scripts/inner.ts": script("") });
    const { structured } = await t.run(`
      const all = [1, 2, 3].map(() => asyncTools.script__inner().then(() => "ran", (error) => error.message));
      return Promise.all(all);`);
    expect(structured).toEqual(["ran", "ran", "At most 3 scripts may run at once under one call."]);
  });

  test("a source file, an import and the model's code are each capped", async () => {
    const padding = `//${"é".repeat(limits.fileBytes / 2)}`;
    const t = await openScripts({
      "scripts/big.ts": `${script("")}${padding}`,
      "scripts/lib/big.ts": padding,
      "scripts/imports.ts": `import "./lib/big";\n${script("")}`,
    });
    const tooLarge = expect.stringContaining("larger than 1 MiB");
    expect(t.workspace.scripts.problems()).toMatchObject([{ message: tooLarge }, { message: tooLarge }]);
    const code = `export function run() {}${padding}`;
    expect(await t.call("run_code", { code })).toMatchObject({ content: [{ text: tooLarge }] });
  });

  test("waiting for a tool is not the script's own time", async () => {
    const t = await openScripts({}, { workers: ["a"] });
    const result = await t.run("return tools.a__read({ id: 1, delayMs: 1500 });", { timeoutSeconds: 1 });
    expect(result.structured).toBe("a read 1 #1");
  });

  test("16 calls are in flight, and the rest follow", async () => {
    const t = await openScripts({}, { workers: ["a"] });
    const running = t.run(
      'return (await Promise.all(Array.from({ length: 40 }, (_, id) => asyncTools.a__read({ id, until: "go" })))).length;',
    );
    await t.arrived(16);
    await until(() => callsOf(t.chat.view.runs[0]!)[0]!.progress === "0 of 40 calls ended");
    expect(t.arrivals()).toHaveLength(16);
    t.release("go");
    expect((await running).structured).toBe(40);
  });

  test("the log is cut, and the script goes on", async () => {
    const t = await openScripts();
    const { log, structured } = await t.run(
      'for (let i = 0; i < 1e5; i++) console.log("é".repeat(99)); return 1;',
    );
    expect(structured).toBe(1);
    expect(log).toMatch(/^é.*has reached 64 KB/s);
    expect(Buffer.byteLength(log)).toBeLessThan(64_100);
  });

  test("a script that spins shows its log, and Stop ends it", async () => {
    const t = await openScripts();
    const running = t.run('console.log("spinning"); for (;;);');
    await until(() => callsOf(t.chat.view.runs[0]!)[0]?.log);
    t.chat.stop();
    expect(await running).toMatchObject({ outcome: "failed", resumable: true, log: "spinning\n" });
  });
});

describe("files", () => {
  test("with a BOM, CRLF and spaces, errors point at the script's own lines", async () => {
    const windows = (text: string) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;
    const t = await openScripts({
      "scripts/my lib/fail.ts": windows(
        "interface A {\n  a: 1;\n}\nexport function fail(why: string): never {\n  throw new Error(why);\n}\n",
      ),
      "scripts/my lib/words.json": windows('{ "why": "no good" }\n'),
      "scripts/my job.ts": windows(
        `import { fail } from "./my lib/fail.js"; import words from "./my lib/words.json"; ${script("\nfail(words.why);")}`,
      ),
    });
    expect((await t.start("my_job")).text.split("\n")).toEqual([
      "Error: no good",
      "    at fail (.holdfast/scripts/my lib/fail.ts:5)",
      "    at run (.holdfast/scripts/my job.ts:4)",
    ]);
  });

  test("an error in a script that another called points at both", async () => {
    const t = await openScripts({ "scripts/inner.ts": script("\nnull.x;") });
    expect((await t.run("tools.script__inner();")).text).toMatch(/TypeError.*inner\.ts:4.*main\.ts:3/s);
  });

  test("a broken script is named with its line, and hides no other", async () => {
    const t = await openScripts({
      "secret.ts": "export default 1;",
      "scripts/good.js": "export const meta = {}; export const run = () => 1;",
      "scripts/good.test.ts": "this is not read",
      "scripts/helper.ts": "export const helps = true;",
      "scripts/a.ts": script("const = 1;"),
      "scripts/b.ts": 'export const meta = {\n  description: "a" + "b" };\nexport function run() {}',
      "scripts/c.ts": script("", { tool: [] }),
      "scripts/d.ts": "export function run() {}",
      "scripts/e.ts": `import "node:fs";\n${script("")}`,
      "scripts/f.ts": `\nimport "../secret.ts";\n${script("")}`,
      "scripts/g.ts": `import "./linked/secret.ts";\n${script("")}`,
      "scripts/h.ts": script(""),
      "scripts/i.ts": script("", { input: { type: "object", properties: { n: { type: "int" } } } }),
      "scripts/h.js": "export const meta = {}; export function run() {}",
    });
    write(join(t.data, "secret.ts"), "export default 1;");
    symlinkSync(t.data, join(t.root, ".holdfast/scripts/linked"), "junction");
    expect((await t.start("good")).structured).toBe(1);
    expect(t.workspace.scripts.tools().map(({ name }) => name)).toEqual([
      "run_code",
      "undo_writes",
      "undo_write",
      "script__good",
    ]);
    expect(
      t.workspace.scripts.problems().map(({ file, line, message }) => `${file.slice(-4)}:${line} ${message}`),
    ).toEqual(
      [
        /^a.ts:3 Unexpected token/,
        /^b.ts:2 .*only literal values/,
        /^c.ts:1 .*"tool"/,
        /^d.ts:1 .*export const meta/,
        /^e.ts:1 "node:fs" cannot be imported/,
        /^f.ts:2 .*lies outside/,
        /^g.ts:1 .*lies outside/,
        /^h.js:1 .*same name/,
        /^h.ts:1 .*same name/,
        /^i.ts:1 meta.input.properties.n.type/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
  });

  test("the manual's script and guard run", async () => {
    const [scripts, guards] = ["scripts", "guards"].map((page) =>
      readFileSync(join(repository, `docs/${page}.md`), "utf8"),
    );
    // The guard for a database has a test of its own.
    const manual = scripts! + guards!.split("\n## ")[0];
    const shown = [...manual.matchAll(/```ts\s+\/\/ \.holdfast\/(\S+)(.*?)```/gs)];
    expect(shown).toHaveLength(manual.match(/export const meta/g)!.length);
    const t = await openScripts(Object.fromEntries(shown.map(([, file, text]) => [file, text])), {
      desk: true,
      config: { rules: [{ tool: "*", then: "allow" }] },
    });
    expect(t.workspace.scripts.problems()).toEqual([]);
    expect((await t.start("notify", { days: 3 })).structured).toEqual({ sent: 35, skipped: [] });
    const refund = { order_id: "ord_8841", amount: 420, reason: "late" };
    expect(await t.call("orders__issue_refund", refund)).toMatchObject({
      content: [{ text: expect.stringContaining("The order's total is 42.") }],
    });
  });

  test("the tools stay the same objects until a file, or one that it imports, changes", async () => {
    const t = await openScripts({ "scripts/main.ts": `import { n } from "./lib/n"; ${script("return n;")}` });
    const { scripts } = t.workspace;
    for (const n of [1, 2]) {
      writeFiles(t, { "scripts/lib/n.ts": `export const n = ${n};${" ".repeat(n)}` });
      expect((await t.start("main")).structured).toBe(n);
    }
    const before = scripts.tools();
    scripts.refresh();
    expect(scripts.tools()).toBe(before);
  });
});

test("the model runs its own code and sees only the returned value and the log", async () => {
  const t = await openScripts({}, { workers: ["a"] });
  const code = `${imports} export function run() { console.log("reading"); return [1, 2].map((id: number) => tools.a__read({ id }).length); }`;
  const [ran, broken, fileImport] = await t.steps([
    call("run_code", { code }),
    call("run_code", { code: "\nexport function run( {" }),
    call("run_code", { code: 'import "./other"; export function run() {}' }),
  ]);
  expect(ran!.text).toMatch(/^\[11,11\]\s*Log:\nreading$/);
  expect(JSON.stringify(t.model.requests)).not.toContain("a read 1");
  expect(broken).toMatchObject({ isError: true, text: expect.stringContaining("code.ts:2:") });
  expect(fileImport!.text).toContain('Only "holdfast" can');
  const [outer, ...rest] = callsOf(t.chat.view.runs[0]!);
  expect(rest.filter(({ parent }) => parent === outer!.id).map(({ args }) => args.id)).toEqual([1, 2]);
});
