import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

const groups = new Set();

// A group of its own is out of the terminal's reach, so Ctrl-C has to be passed on.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => void Promise.all([...groups].map(endGroup)).then(() => process.exit(130)));
}
process.on("exit", () => groups.forEach((pid) => signalGroup(pid, "SIGKILL")));

/** Starts a program so that `stop` also ends what it has started, such as an editor's extension hosts. */
export function startGroup(command, args, env) {
  const child = spawn(command, args, { env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  if (child.pid) groups.add(child.pid);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (chunk) => (output += chunk));
  }
  const exited = new Promise((resolve) => {
    child.on("exit", (code) => resolve(code ?? 1));
    child.on("error", (error) => {
      output += error.message;
      resolve(1);
    });
  });
  return { exited, output: () => output, stop: () => endGroup(child.pid) };
}

async function endGroup(pid) {
  if (!groups.has(pid)) return;
  signalGroup(pid, "SIGTERM");
  const deadline = Date.now() + 3000;
  while (signalGroup(pid, 0) && Date.now() < deadline) await sleep(50);
  signalGroup(pid, "SIGKILL");
  groups.delete(pid);
}

/** Whether anything was still there to receive it. */
function signalGroup(pid, signal) {
  try {
    return process.kill(process.platform === "win32" ? pid : -pid, signal);
  } catch {
    return false;
  }
}
