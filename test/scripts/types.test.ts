import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { Tool } from "../../src/core/tool";
import { repository } from "../support/folders";
import { addExample, openScripts, script, writeFiles } from "./support";

const awkward = {
  name: "odd__do-it",
  description: "Ends a comment */ export const injected = 1; /*\nand a line.",
  inputSchema: {
    type: "object",
    properties: {
      'quo"te': { enum: ["a", 1, null], description: "*/" },
      tree: { $ref: "#/$defs/tree" },
      either: { anyOf: [{ type: "array", items: { type: ["integer", "null"] } }, { const: "all" }] },
    },
    required: ["tree"],
    $defs: {
      tree: {
        properties: { name: { type: "string" }, kids: { type: "array", items: { $ref: "#/$defs/tree" } } },
      },
    },
  },
} as unknown as Tool;

test("tsc accepts the example and finds wrong calls, with nothing installed", async () => {
  const t = await openScripts({}, { desk: true });
  addExample(t);
  const wrong = [
    'tools.orders__list_late({ days: "3" });',
    "tools.orders__list_late({});",
    "tools.orders__list_late({ days: 3, dry_run: true });",
    "tools.orders__list_lat({ days: 3 });",
    "tools.orders__list_late({ days: 3 }).orders[0].totl;",
    "asyncTools.mail__list_tickets().length;",
    'tools["odd__do-it"]({ tree: { name: 1 } });',
    'fetch("/");',
  ];
  writeFiles(t, {
    "scripts/wrong.ts": script(wrong.join("\n")),
    "scripts/right.ts": script(`
      await new Promise((resolve) => setTimeout(resolve, 1));
      console.log(new URL("https://a.example").searchParams.get("q"), new TextEncoder().encode("a"), listTools()[0].name);
      try { tools["odd__do-it"]({ 'quo"te': null, tree: { kids: [{ kids: [] }] }, either: [1, null] }); }
      catch (error) { if (error instanceof ToolTimeout) return error.tool; }
      return tools.mail__list_tickets().trim() + tools.script__refund_late({ days: 1 }).refunded;`),
  });
  await t.ready();
  t.workspace.scripts.refresh();
  t.workspace.scripts.writeTypes([...t.tools(), awkward]);

  const tsc = join(repository, "node_modules/typescript/bin/tsc");
  const { stdout } = spawnSync(process.execPath, [tsc, "--pretty", "false"], {
    cwd: join(t.root, ".holdfast"),
    encoding: "utf8",
  });
  expect(stdout.match(/^\S+\(\d+/gm), stdout).toEqual(
    wrong.map((_, index) => `scripts/wrong.ts(${index + 3}`),
  );
});

test("nothing is written where there are no scripts, or through a link", async () => {
  const t = await openScripts();
  const { scripts } = t.workspace;
  scripts.writeTypes(t.tools());
  expect(readdirSync(join(t.root, ".holdfast"))).toEqual(["config.json"]);

  symlinkSync(t.data, join(t.root, ".holdfast/types"), "junction");
  await t.run("");
  scripts.writeTypes(t.tools());
  expect(existsSync(join(t.data, "holdfast.d.ts"))).toBe(false);
});

test("scripts that were there from the start get their types, even with no worker", async () => {
  const t = await openScripts({ "scripts/main.ts": script("") });
  t.workspace.scripts.tools();
  t.workspace.scripts.refresh();
  expect(existsSync(join(t.root, ".holdfast/types/holdfast.d.ts"))).toBe(true);
});

test("the workers' types outlast the command or window that wrote them", async () => {
  const t = await openScripts({ "scripts/main.ts": script("") }, { workers: ["a"] });
  await t.start("main");
  await t.workspace.close();
  expect(readFileSync(join(t.root, ".holdfast/types/holdfast.d.ts"), "utf8")).toContain('"a__write"');
});
