import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it, onTestFinished } from "vitest";
import { startProcess } from "../../src/system/process";
import { launch } from "../support/cli";
import { makeFolder } from "../support/folders";
import { until } from "../support/workspace";
import { bundle, isRunning, makeBridge, openBridge, scripted, spec, tool } from "./support";

const env = { PATH: process.env.PATH! };
const node = (code: string) => `"${process.execPath}" -e '${code}'`;
const linger = "setInterval(() => {}, 1000)";
const stubborn = node(`process.on("SIGTERM", () => {}); console.log(String(process.pid)); ${linger}`);
const leavesGroup = node(
  `console.log(String(child_process.spawn("sleep", ["600"], { detached: true, stdio: "ignore" }).pid)); ${linger}`,
);

async function startShell(command: string) {
  const child = await startProcess({ command: "/bin/sh", args: ["-c", command], env, cwd: "/" });
  onTestFinished(() => child.stop());
  const pid = Number(String(await once(child.stdout, "data")));
  expect(isRunning(pid)).toBe(true);
  return { child, pid };
}

describe.skipIf(process.platform === "win32")("descendants", () => {
  it("ends one that has left the process group", async () => {
    const { child, pid } = await startShell(`${leavesGroup}; true`);
    await child.stop();
    await until(() => !isRunning(pid));
  });

  it("reports an exit while a background job lives, and ends that job when asked", async () => {
    const { child, pid } = await startShell("sleep 600 & echo $!; exit 7");
    expect(await child.exited).toEqual({ code: 7, signal: null });
    expect(isRunning(pid)).toBe(true);
    await child.stop();
    await until(() => !isRunning(pid));
  });

  it("has nothing to wait for after a process that left nothing behind", async () => {
    const child = await startProcess({ command: "/bin/sh", args: ["-c", "exit 0"], env, cwd: "/" });
    expect(await child.exited).toEqual({ code: 0, signal: null });
    await expect(child.stop()).resolves.toBeUndefined();
  });

  it("ends them all when their owner is killed outright", async () => {
    const args = [await bundle("process-owner.ts"), `${stubborn} & ${leavesGroup}; true`];
    const owner = launch({ root: "/", env }, process.execPath, args);
    const pids = () => owner.output.stdout.split("\n").slice(0, -1).map(Number);
    await until(() => pids().length === 2);
    expect(pids().every(isRunning)).toBe(true);
    owner.child.kill("SIGKILL");
    await until(() => !pids().some(isRunning));
  });

  it("leaves nothing of a wrapped worker that ignores end of input and TERM", async () => {
    const worker = scripted({ tools: [tool("t")], stubborn: true });
    const args = ["-c", '"$@"; true', "sh", worker.entry.command, ...worker.entry.args];
    const { bridge, names } = await openBridge([spec("w", { command: "sh", args })]);
    expect(names()).toEqual(["w__t"]);
    await bridge.close();
    await until(() => !isRunning(worker.starts()[0].pid));
  });

  it("leaves nothing of a worker that is removed at any point of its start", async () => {
    const mark = makeFolder();
    const silent = spec("w", { command: "sh", args: ["-c", "sleep 600; true", mark] });
    const removeAfter = async (turns: number) => {
      const { bridge } = makeBridge([silent]);
      await sleep(0);
      for (let turn = 0; turn < turns; turn++) await nextTurn();
      bridge.configure([]);
      await bridge.close();
    };
    await Promise.all([0, 1, 2, 4, 8].map(removeAfter));
    expect(spawnSync("ps", ["-A", "-ww", "-o", "args="], { encoding: "utf8" }).stdout).not.toContain(mark);
  });
});

it("says why a process cannot start", async () => {
  const cwd = makeFolder();
  await expect(
    startProcess({ command: process.execPath, args: [], env, cwd: `${cwd}/gone` }),
  ).rejects.toThrow(/gone does not exist/);
});
