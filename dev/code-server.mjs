// code-server is VS Code's own workbench and extension host behind a web page.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { cache } from "./paths.mjs";
import { startGroup } from "./process-group.mjs";
import { findProgram, run, SetupError } from "./programs.mjs";

const version = "4.114.0";
const prefix = join(cache, `code-server-${version}`);
// The package's own launcher breaks on a path with a space in it.
const node = join(prefix, "bin", "node");
const entry = join(prefix, "share", "code-server", "out", "node", "entry.js");
const workbench = join(prefix, "share", "code-server", "lib", "vscode");

export const builtInExtensions = join(workbench, "extensions");
/** The page in which the editor frames an extension's page. */
export const webviewHost = join(workbench, "out/vs/workbench/contrib/webview/browser/pre/index.html");

export function ensureCodeServer() {
  // Written last, so an interrupted install is done again.
  const finished = join(prefix, "installed");
  if (existsSync(finished)) return;
  if (process.platform === "win32") {
    throw new SetupError("code-server has no Windows build. Run this inside WSL:\n  wsl --install");
  }
  const installer = findProgram(
    ["micromamba", "mamba", "conda"],
    [process.env.MAMBA_EXE, process.env.CONDA_EXE],
  );
  if (!installer) {
    const command =
      process.platform === "darwin"
        ? "brew install micromamba"
        : '"$SHELL" <(curl -L https://micro.mamba.pm/install.sh)';
    throw new SetupError(
      `Installing code-server needs micromamba, mamba or conda. To get the first:\n  ${command}`,
    );
  }
  console.log(`Installing code-server ${version} into .cache/…`);
  rmSync(prefix, { recursive: true, force: true });
  run(installer, [
    "create",
    "-y",
    "-q",
    "-p",
    prefix,
    "--override-channels",
    "-c",
    "conda-forge",
    `code-server=${version}`,
  ]);
  writeFileSync(finished, "");
}

/** Leaves the extension in the profile's `extensions` folder, which can be copied to another profile. */
export async function installExtension({ profile, env, password, extension }) {
  const args = [...keptIn(profile, password), "--install-extension", extension, "--force"];
  await promisify(execFile)(node, args, { env: serverEnvironment(env) });
}

/** Serves an editor on loopback, keeping all its state in `profile`. */
export async function startCodeServer({ profile, env, password, port, flags, nodeFlags = [] }) {
  const isolated = keptIn(profile, password);
  const address = `127.0.0.1:${await freePort(port)}`;
  const quiet = ["--disable-telemetry", "--disable-update-check"];
  const server = startGroup(
    node,
    [...nodeFlags, ...isolated, `--bind-addr=${address}`, ...quiet, ...flags],
    serverEnvironment(env),
  );
  await untilListening(server);
  return { ...server, address, open: (folder) => `http://${address}/?folder=${encodeURIComponent(folder)}` };
}

/** Prepares `profile`, and gives the arguments that start code-server on it. */
function keptIn(profile, password) {
  ensureCodeServer();
  mkdirSync(profile, { recursive: true, mode: 0o700 });
  const config = join(profile, "config.yaml");
  writeFileSync(config, password ? `auth: password\npassword: "${password}"\n` : "auth: none\n", {
    mode: 0o600,
  });
  return [
    entry,
    `--config=${config}`,
    `--user-data-dir=${join(profile, "data")}`,
    `--extensions-dir=${join(profile, "extensions")}`,
  ];
}

function serverEnvironment(env) {
  // These would override the address or the password, or hand the folder to an editor that is already open.
  const overriding = /^(PORT|PASSWORD|HASHED_PASSWORD|CODE_SERVER_.*|VSCODE_.*)$/;
  return {
    ...Object.fromEntries(Object.entries(env).filter(([name]) => !overriding.test(name))),
    // Otherwise the extension host takes its environment, PATH included, from a login shell.
    VSCODE_CLI: "1",
  };
}

async function freePort(preferred) {
  const probe = createServer().listen(preferred, "127.0.0.1");
  try {
    await once(probe, "listening");
  } catch (error) {
    if (preferred === 0) throw error;
    return freePort(0);
  }
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

async function untilListening(server) {
  const deadline = Date.now() + 60_000;
  while (!server.output().includes("HTTP server listening")) {
    const ended = await Promise.race([server.exited.then(() => true), sleep(100, false)]);
    if (ended || Date.now() > deadline) {
      await server.stop();
      throw new SetupError(`code-server did not start:\n${server.output()}`);
    }
  }
}
