// How each agent is started on some workers, and how a scripted model speaks to it and times it.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { networkInterfaces } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { agentsFolder } from "../../agents.mjs";
import { frame, stream } from "./model.mjs";
import { cli, part, write } from "./rig.mjs";

const installed = (path) => join(agentsFolder, "node_modules", path);
const worker = { command: process.execPath, args: [part("worker.mjs")] };
const configured = (names) => Object.fromEntries(names.map((name) => [name, worker]));
const anthropicAt = (url) => ({ ANTHROPIC_API_KEY: "sk-fake-key-for-tests", ANTHROPIC_BASE_URL: url });

const speaksMessages = (prefix) => ({
  offers: ({ tools = [] }, name) => tools.some((tool) => tool.name === `${prefix}${name}__read`),
  reply: (step, calls) =>
    stream(
      step,
      calls?.map(([name, tool, args]) => [`${prefix}${name}__${tool}`, args]),
    ),
});

const holdfast = {
  ...speaksMessages(""),
  command(project, names, url) {
    const config = { workers: configured(names), maxSteps: 100 };
    write(join(project, ".holdfast", "config.json"), JSON.stringify(config));
    return { line: [process.execPath, cli, "run", "Go", "--trust", "--approve", "*"], env: anthropicAt(url) };
  },
};

const claudeCode = (...flags) => ({
  ...speaksMessages("mcp__"),
  command: (_project, names, url) => ({
    line: [
      installed(`@anthropic-ai/claude-code-linux-${process.arch}/claude`),
      "-p",
      "Go",
      "--permission-mode",
      "default",
      ...flags,
      "--mcp-config",
      JSON.stringify({ mcpServers: configured(names) }),
      "--allowedTools",
      ...names.map((name) => `mcp__${name}`),
    ],
    // It is to lose no time on what it cannot reach, nor a step on searching for the workers' tools.
    env: { ...anthropicAt(url), CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1", ENABLE_TOOL_SEARCH: "false" },
  }),
});

const codex = {
  offers: ({ tools = [] }, name) => tools.some((tool) => tool.name === `mcp__${name}`),
  reply(step, calls) {
    const items = calls?.map(([name, tool, args], index) => ({
      type: "function_call",
      call_id: `call_${step}_${index}`,
      namespace: `mcp__${name}`,
      name: tool,
      arguments: JSON.stringify(args),
    })) ?? [{ type: "message", role: "assistant", content: [{ type: "output_text", text: "Done." }] }];
    const response = { id: `resp_${step}` };
    return [
      { type: "response.created", response },
      ...items.map((item) => ({ type: "response.output_item.done", item })),
      { type: "response.completed", response },
    ]
      .map(frame)
      .join("");
  },
  command(_project, names, url) {
    const vendor = installed(`@openai/codex-linux-${process.arch}/vendor`);
    const server = [
      `command=${JSON.stringify(worker.command)}`,
      `args=${JSON.stringify(worker.args)}`,
      "required=true",
      'default_tools_approval_mode="approve"',
      // Otherwise it sends writes one at a time.
      "supports_parallel_tool_calls=true",
    ];
    const settings = [
      'model="scripted"',
      'model_provider="scripted"',
      `model_providers.scripted={name="scripted",base_url="${url}/v1",wire_api="responses"}`,
      "analytics.enabled=false",
      ...names.map((name) => `mcp_servers.${name}={${server.join(",")}}`),
    ];
    // The program itself, without the Node launcher that npm puts before it.
    const program = join(vendor, readdirSync(vendor)[0], "bin/codex");
    return {
      line: [program, "exec", "--skip-git-repo-check", ...settings.flatMap((each) => ["-c", each]), "Go"],
    };
  },
};

/** No agent: it only shows how much of a start is Node's and the worker's. */
export const least = {
  ...speaksMessages(""),
  command: (_project, _names, url) => ({
    line: [process.execPath, part("least.cjs")],
    env: anthropicAt(url),
  }),
};

export const contestants = {
  Holdfast: holdfast,
  "Claude Code": claudeCode(),
  "Claude Code `--bare`": claudeCode("--bare"),
  Codex: codex,
};

/**
 * One run in `folder`, of `steps`, each a list of `[worker, tool, arguments]`. Only requests that offer every worker's
 * tools count, since an agent also asks a model for such things as a title.
 */
export async function play(agent, folder, names, steps, { mayRefuse = false } = {}) {
  if (Object.keys(networkInterfaces()).join() !== "lo") throw new Error("Agents are only run offline.");
  const arrivals = [];
  let last = "";
  const server = createServer((request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      const now = performance.now();
      const text = Buffer.concat(chunks).toString();
      const body = JSON.parse(text || "{}");
      if (!body.stream || !names.every((name) => agent.offers(body, name)))
        return void response.writeHead(404).end();
      last = text;
      const step = arrivals.push(now) - 1;
      response.writeHead(200, { "content-type": "text/event-stream" }).end(agent.reply(step, steps[step]));
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  try {
    const [home, cwd] = ["home", "project"].map((name) => join(folder, name));
    for (const each of [home, cwd]) mkdirSync(each, { recursive: true });
    const { line, env } = agent.command(cwd, names, `http://127.0.0.1:${server.address().port}`);
    const PATH = [dirname(process.execPath), "/usr/bin", "/bin"].join(delimiter);
    const start = performance.now();
    const running = promisify(execFile)(line[0], line.slice(1), { cwd, env: { HOME: home, PATH, ...env } });
    running.child.stdin.end();
    const { stderr } = await running;
    const answers = last.match(/finished as 1|\dx{1000}/g) ?? [];
    if (arrivals.length !== steps.length + 1 || (!mayRefuse && answers.length !== steps.flat().length))
      throw new Error(`${line[0]} did not make every call. ${stderr.slice(-1000)}`);
    // The worker numbers the writes that reach it.
    const written = Math.max(0, ...[...last.matchAll(/finished as (\d+)/g)].map(([, n]) => Number(n)));
    return { toStart: arrivals[0] - start, toWork: arrivals.at(-1) - arrivals[0], written };
  } finally {
    server.close().closeAllConnections();
  }
}
