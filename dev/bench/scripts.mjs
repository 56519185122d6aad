// Measures scripts through the built command line, against the example's `orders` worker.
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { build } from "esbuild";
import { cache, root } from "../paths.mjs";

const rounds = 5;
const reads = 1000;
const lookup = { order_id: "ord_8841" };

const sources = {
  empty: "export const meta = {}; export function run() {}",
  reads: `import { tools } from "holdfast";
    export const meta = { tools: ["orders__*"] };
    export function run() {
      const readAll = () => { for (let n = 0; n < ${reads}; n++) tools.orders__lookup_order(${JSON.stringify(lookup)}); };
      readAll();
      const since = Date.now();
      readAll();
      return (Date.now() - since) / ${reads};
    }`,
};

const refundAll = `import { tools } from "holdfast";
export function run() {
  const { orders } = tools.orders__list_late({ days: 3 });
  for (const { id, total } of orders) tools.orders__issue_refund({ order_id: id, amount: total, reason: "late" });
  return orders.length;
}`;

export default async function measureScripts() {
  const folder = mkdtempSync(join(tmpdir(), "holdfast-bench-"));
  try {
    const desk = makeDesk(folder);
    const [start, bare, nested] = await medians([
      () => coldStart(desk),
      () => bareRead(desk),
      async () => Number(await desk.holdfast(["script", "reads"])),
    ]);
    const { byScript, bySteps } = await bytesToModel(desk);
    return [
      { measure: "A script's start, cold", value: `${start} ms`, target: "under 150 ms" },
      {
        measure: "A nested read, against a bare MCP client",
        value: `${(nested / bare).toFixed(2)} times (${nested.toFixed(2)} ms against ${bare.toFixed(2)} ms)`,
        target: "under 1.5 times",
      },
      {
        measure: "Bytes sent to the model for 35 writes: one script, against 35 steps",
        value: `${Math.round(byScript / 1000)} KB against ${Math.round(bySteps / 1000)} KB`,
        target: "fewer",
      },
    ];
  } finally {
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

function makeDesk(folder) {
  const cwd = join(folder, "project");
  const orders = {
    command: process.execPath,
    args: [join(root, "example", "workers", "orders.mjs")],
    env: { DESK_DATA: join(folder, "data") },
  };
  mkdirSync(join(cwd, ".holdfast", "scripts"), { recursive: true });
  writeFileSync(join(cwd, ".holdfast", "config.json"), JSON.stringify({ workers: { orders } }));
  for (const [name, text] of Object.entries(sources))
    writeFileSync(join(cwd, ".holdfast", "scripts", `${name}.ts`), text);

  async function holdfast(words, more = {}) {
    const env = { PATH: process.env.PATH, HOME: folder, USERPROFILE: folder, ...more };
    const args = [join(root, "dist", "cli.js"), ...words, "--trust"];
    return (await promisify(execFile)(process.execPath, args, { cwd, env })).stdout;
  }
  return { orders, holdfast };
}

/** The measures take turns, so that a busy moment of the machine does not fall on just one. */
async function medians(measures) {
  const values = measures.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, measure] of measures.entries()) values[index].push(await measure());
  }
  return values.map((each) => each.sort((a, b) => a - b)[rounds >> 1]);
}

/** From the call to the result of an empty script, in a process that has no sandbox thread yet. */
async function coldStart({ holdfast }) {
  const lines = (await holdfast(["script", "empty", "--json"])).trim().split("\n");
  const at = (wanted) => lines.map((line) => JSON.parse(line)).find(({ type }) => type === wanted).at;
  return at("call-ended") - at("call-asked");
}

async function bareRead({ orders }) {
  const client = new Client({ name: "bench", version: "1.0.0" });
  await client.connect(new StdioClientTransport(orders));
  async function readAll() {
    for (let n = 0; n < reads; n++) await client.callTool({ name: "lookup_order", arguments: lookup });
  }
  try {
    await client.listTools();
    await readAll();
    const since = performance.now();
    await readAll();
    return (performance.now() - since) / reads;
  } finally {
    await client.close();
  }
}

async function bytesToModel({ holdfast }) {
  const { call, startModel } = await loadModelServer();
  async function measure(replies) {
    const model = await startModel();
    try {
      model.reply(...replies, "Done.");
      const env = { ANTHROPIC_API_KEY: model.key, ANTHROPIC_BASE_URL: model.url };
      await holdfast(["run", "Refund the late orders", "--approve", "orders__issue_refund"], env);
      return model.requests.reduce((sum, request) => sum + Buffer.byteLength(JSON.stringify(request)), 0);
    } finally {
      await model.close();
    }
  }
  const refund = (_, n) => [
    call("orders__issue_refund", { order_id: `ord_${8841 + n}`, amount: 12, reason: "late" }),
  ];
  return {
    byScript: await measure([[call("run_code", { code: refundAll })]]),
    bySteps: await measure([[call("orders__list_late", { days: 3 })], ...Array.from({ length: 35 }, refund)]),
  };
}

/** The tests' scripted model is TypeScript, which Node 20 cannot import. */
async function loadModelServer() {
  const outfile = join(cache, "bench", "scripts-model-server.mjs");
  const entryPoints = [join(root, "test", "support", "model-server.ts")];
  await build({ entryPoints, outfile, bundle: true, packages: "external", platform: "node", format: "esm" });
  return import(pathToFileURL(outfile).href);
}
