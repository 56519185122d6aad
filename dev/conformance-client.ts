// The client that the conformance scenarios start: the bridge, with a user who agrees to everything.
// Usage: conformance-client STATE_FOLDER SERVER_URL
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
// This bundle has the SDK in it. If that loaded late, esbuild would leave zod unready for its earlier users.
import "../src/workers/mcp/connect";
import { Masker } from "../src/core/masker";
import { resultText, type CallContext } from "../src/core/tool";
import { Bridge } from "../src/workers/bridge";

const maxSignIns = 3;
const [state, url] = process.argv.slice(2) as [string, string];
const given = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}") as Record<string, string>;
const signal = new AbortController().signal;
const stored = new Map<string, string>();
const bridge = new Bridge({
  folder: mkdtempSync(join(state, "state-")),
  env: {},
  masker: new Masker(),
  secrets: {
    get: async (key) => stored.get(key),
    store: async (key, value) => void stored.set(key, value),
    delete: async (key) => void stored.delete(key),
  },
  openUrl: (page) => fetch(page),
  // The editor's form starts with the defaults filled in.
  elicit: async ({ fields }) => ({
    action: "accept",
    content: Object.fromEntries(
      fields.flatMap(({ name, default: value }) => (value === undefined ? [] : [[name, value]])),
    ),
  }),
});

/** Calls every tool, and says whether the bridge asked for a sign-in. */
async function useWorker(): Promise<boolean> {
  await bridge.ready(signal);
  const { state: condition, reason, remedy } = bridge.statuses()[0]!;
  if (remedy === "sign-in") return true;
  if (condition !== "connected") throw new Error(reason);
  for (const tool of bridge.tools().filter(({ worker }) => worker)) {
    const run = { view: {}, emit() {} };
    const assessment = { effect: tool.effect };
    const context = { run, caller: {}, assessment, callId: "call", signal } as unknown as CallContext;
    const result = await tool.run(tool.name === "w__add_numbers" ? { a: 2, b: 3 } : {}, context);
    if (resultText(result).includes("Sign in")) return true;
    if (result.outcome !== "done") throw new Error(resultText(result));
  }
  return false;
}

async function run(): Promise<void> {
  // Holdfast publishes no client metadata document. A user who has one gives its address as the client's id.
  const hasDocument = process.env.MCP_CONFORMANCE_SCENARIO === "auth/basic-cimd";
  const clientId = hasDocument ? "https://conformance-test.local/client-metadata.json" : given.client_id;
  const oauth = { clientId, clientSecret: given.client_secret };
  const launch = { transport: "http" as const, url, headers: {}, oauth };
  bridge.configure([{ name: "w", launch, effects: [], timeoutSeconds: 10, exclusive: false }]);
  for (let signIns = 0; await useWorker(); signIns++) {
    if (signIns === maxSignIns) throw new Error("It keeps asking for a sign-in.");
    await bridge.signIn("w");
  }
}

void run()
  .catch((error: unknown) => {
    console.error(String(error));
    process.exitCode = 1;
  })
  .finally(() => bridge.close());
