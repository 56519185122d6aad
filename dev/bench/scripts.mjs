// Measures scripts through the built command line, against the example's `orders` worker.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { build } from "esbuild";
import { cache, root } from "../paths.mjs";
import { cli, compare, inScratch, interleave, median, node, part, timed, write } from "./parts/rig.mjs";

const rounds = 5;
const reads = 1000;
const kb = (bytes) => `${Math.round(bytes / 1000)} KB`;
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

/** On the bench's own worker, whose writes cost nothing. */
const callsSource = `import { tools } from "holdfast";
export const meta = { tools: ["w__*"], input: { type: "object", additionalProperties: true } };
export function run({ tool, count, hasKeys }) {
  for (let n = 0; n < count; n++) tools[tool]({ n }, hasKeys ? { key: "key:" + n } : undefined);
}`;

const refundAll = `import { tools } from "holdfast";
export function run() {
  const { orders } = tools.orders__list_late({ days: 3 });
  for (const { id, total } of orders) tools.orders__issue_refund({ order_id: id, amount: total, reason: "late" });
  return orders.length;
}`;

export default function measureScripts() {
  return inScratch(async (folder) => {
    const desk = makeDesk(folder);
    const { start, bare, nested } = await interleave(rounds, {
      start: () => coldStart(desk),
      bare: () => bareRead(desk),
      nested: async () => Number(await desk.holdfast(["script", "reads"])),
    });
    const cost = await interleave(rounds, {
      write: () => processorTime({ tool: "w__write" }),
      keyed: () => processorTime({ tool: "w__write", hasKeys: true }),
      few: () => processorTime({ tool: "w__read" }, 20),
      many: () => processorTime({ tool: "w__read" }, 2_000),
    });
    const { byScript, bySteps } = await bytesToModel(desk);
    return [
      { measure: "A script's start, cold", value: `${median(start)} ms`, target: "under 150 ms" },
      {
        measure: "A nested read, against a bare MCP client",
        value: compare(median(nested), median(bare)),
        target: "at most 2×",
      },
      {
        measure: "A script's write with its syncs, in processor time",
        value: `${median(cost.write).toFixed(2)} ms; with a key ${median(cost.keyed).toFixed(2)} ms`,
        target: "at most 2 ms",
      },
      {
        measure: "A script's read among 2,000 tools, against 20, in processor time",
        value: compare(median(cost.many), median(cost.few)),
        target: "about 1×",
      },
      {
        measure: "Bytes sent to the model for 35 writes: one script, against 35 steps",
        value: `${(byScript / bySteps).toFixed(3)}× (${kb(byScript)} against ${kb(bySteps)})`,
        target: "at most a tenth",
      },
    ];
  });
}

function makeDesk(folder) {
  const own = join(folder, "project", ".holdfast");
  const orders = {
    command: process.execPath,
    args: [join(root, "example", "workers", "orders.mjs")],
    env: { DESK_DATA: join(folder, "data") },
  };
  write(join(own, "config.json"), JSON.stringify({ workers: { orders } }));
  for (const [name, text] of Object.entries(sources)) write(join(own, "scripts", `${name}.ts`), text);
  const holdfast = async (words, env) => (await node(folder, [cli, ...words, "--trust"], env)).stdout;
  return { orders, holdfast };
}

/** From the call to the result of an empty script, in a process that has no sandbox thread yet. */
async function coldStart({ holdfast }) {
  const lines = (await holdfast(["script", "empty", "--json"])).trim().split("\n");
  const at = (wanted) => lines.map((line) => JSON.parse(line)).find(({ type }) => type === wanted).at;
  return at("call-ended") - at("call-asked");
}

/** Of one call: what a run of 1,100 takes more than a run of 100, each in a new workspace. */
async function processorTime(input, toolCount = 2) {
  const measure = (count) =>
    inScratch(async (folder) => {
      const own = join(folder, "project", ".holdfast");
      const w = { command: process.execPath, args: [part("worker.mjs"), String(toolCount)] };
      write(join(own, "config.json"), JSON.stringify({ workers: { w } }));
      write(join(own, "scripts", "calls.ts"), callsSource);
      const words = ["script", "calls", JSON.stringify({ ...input, count }), "--trust", "--approve", "*"];
      const { stderr } = await node(folder, ["--require", part("processor.cjs"), cli, ...words]);
      return Number(/^processor (.*)$/m.exec(stderr)[1]);
    });
  return ((await measure(1_100)) - (await measure(100))) / 1_000;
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
    return (await timed(readAll)) / reads;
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
