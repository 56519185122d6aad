// Serves the model on loopback, with environments built from nothing.
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { availableParallelism } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { root } from "../paths.mjs";
import { startGroup } from "../process-group.mjs";
import { SetupError } from "../programs.mjs";
import { folder } from "./install.mjs";

const threads = Math.ceil(availableParallelism() / 2);
// Threads that spin while they wait make a busy machine many times slower.
const env = { HOME: join(folder, "home"), OMP_WAIT_POLICY: "PASSIVE" };
const startLimitMs = 120_000;

/** Ollama also turns the safetensors into the GGUF file that llama.cpp needs, and says where that is. */
export async function startOllama(program, { weights }) {
  const host = `127.0.0.1:${await freePort()}`;
  const ollamaEnv = { ...env, OLLAMA_HOST: host, OLLAMA_NO_CLOUD: "1" };
  const server = await serve("Ollama", startGroup(program, ["serve"], ollamaEnv), `http://${host}`, "/");
  const ollama = async (...args) => {
    const command = startGroup(program, args, ollamaEnv);
    return { failed: (await command.exited) !== 0, output: command.output() };
  };
  const create = async (name, modelfile, ...flags) => {
    writeFileSync(join(folder, "Modelfile"), modelfile);
    const { failed, output } = await ollama("create", name, "--file", join(folder, "Modelfile"), ...flags);
    if (failed) throw new SetupError(`Ollama could not import the model:\n${output}`);
  };

  const model = basename(weights).toLowerCase();
  const imported = `${model}-weights`;
  if ((await ollama("show", imported)).failed)
    await create(imported, `FROM "${weights}"`, "--quantize", "q8_0");
  const settings = readFileSync(join(root, "dev", "model", "Modelfile"), "utf8");
  await create(model, `FROM ${imported}\nPARAMETER num_thread ${threads}\n${settings}`);
  const gguf = /^FROM (.+)$/m.exec((await ollama("show", imported, "--modelfile")).output)[1];
  return { ...server, model, gguf };
}

export async function startLlamaCpp(program, { model, gguf }) {
  const port = await freePort();
  const flags = {
    "--model": gguf,
    "--alias": model,
    "--host": "127.0.0.1",
    "--port": port,
    "--threads": threads,
    "--poll": 0,
    "--parallel": 1,
    "--ctx-size": 8192,
    "--cache-ram": 0,
    "--temp": 0,
    // Ollama's import does not recognise this model's way of splitting text.
    ...(model.startsWith("smollm") && { "--override-kv": "tokenizer.ggml.pre=str:smollm" }),
    "--chat-template-file": join(root, "dev", "model", "chat-template.jinja"),
  };
  const args = ["--offline", "--jinja", ...Object.entries(flags).flat().map(String)];
  const group = startGroup(program, args, env);
  return { ...(await serve("llama.cpp", group, `http://127.0.0.1:${port}`, "/health")), model };
}

async function serve(name, group, url, healthPath) {
  const deadline = Date.now() + startLimitMs;
  let hasExited = false;
  void group.exited.then(() => (hasExited = true));
  while (!(await fetch(url + healthPath).catch(() => undefined))?.ok) {
    if (hasExited || Date.now() > deadline) throw new SetupError(`${name} did not start:\n${group.output()}`);
    await sleep(200);
  }
  return { name, url, stop: group.stop };
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
