// The least that a program in Node can do before its first request: start the worker, list its tools and post them.
const worker = require("node:child_process").spawn(process.execPath, [require.resolve("./worker.mjs")]);
const send = (message) => worker.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const clientInfo = { name: "least", version: "1" };
send({
  id: 0,
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo },
});

const { request } = require("node:http");
const lines = require("node:readline").createInterface(worker.stdout);
lines.on("line", (line) => {
  const { id, result } = JSON.parse(line);
  if (id === 0) {
    send({ method: "notifications/initialized" });
    return send({ id: 1, method: "tools/list" });
  }
  const tools = result.tools.map(({ name }) => ({ name: `w0__${name}` }));
  const body = JSON.stringify({ stream: true, tools });
  request(process.env.ANTHROPIC_BASE_URL, { method: "POST" }, () => process.exit()).end(body);
});
