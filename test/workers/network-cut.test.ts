import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { expect, it, onTestFinished } from "vitest";
import { launch } from "../support/cli";
import { makeProject } from "../support/project";
import { until } from "../support/workspace";
import { bundle, scripted, tool } from "./support";

const isLinuxRoot = process.platform === "linux" && process.getuid?.() === 0;
const ip = (line: string) => execFileSync("ip", line.split(" "));

/** Two new namespaces joined by one cable. Neither can reach anything else, and the machine's own network is untouched. */
function makeNetwork() {
  const [near, far] = [`holdfast-${randomUUID()}`, `holdfast-${randomUUID()}`];
  for (const name of [near, far]) {
    ip(`netns add ${name}`);
    onTestFinished(() => void ip(`netns delete ${name}`));
  }
  ip(`-n ${near} link add cable type veth peer name cable netns ${far}`);
  for (const [at, name] of [near, far].entries()) {
    ip(`-n ${name} address add 192.0.2.${at + 1}/24 dev cable`);
    for (const device of ["lo", "cable"]) ip(`-n ${name} link set ${device} up`);
  }
  return { near, far, farAddress: "192.0.2.2", cut: () => ip(`-n ${far} link set cable down`) };
}

it.skipIf(!isLinuxRoot)(
  "gives unknown for a write whose network is cut, while other workers finish (Linux, as root)",
  { timeout: 60_000 },
  async () => {
    const { near, far, farAddress, cut } = makeNetwork();
    const project = await makeProject();
    const env = { PATH: project.env.PATH, HOME: project.home, HOLDFAST_HOME: project.env.HOLDFAST_HOME };
    const runIn = async (namespace: string, fixture: string, ...args: string[]) => ({
      running: launch({ root: project.root, env }, "ip", [
        "netns",
        "exec",
        namespace,
        process.execPath,
        await bundle(fixture),
        ...args,
      ]),
    });
    const { running: worker } = await runIn(far, "far-worker.ts", farAddress);
    const [url] = await until(() => /^http\S+(?=\n)/.exec(worker.output.stdout));
    project.configure({
      workers: { far: { url, timeoutSeconds: 3 }, local: scripted({ tools: [tool("write")] }).entry },
    });

    const { running: window } = await runIn(near, "near-window.ts", "far__write", "local__write");
    await until(() => worker.output.stdout.includes("arrived"));
    cut();
    worker.child.stdin.write("answer\n");
    expect((await window).lines()).toEqual([{ status: "finished", outcomes: ["unknown", "done"] }]);
    expect(worker.output.stdout).toBe(`${url}\narrived\nanswered\n`);
  },
);
