import { isWorkerOf } from "../../app/own-gate";
import { ServedGate } from "../../app/served";
import { UsageError } from "../../core/errors";
import { errorMessage } from "../../core/text";
import { reportProblems, start, stopSignals } from "../attend";
import type { Subcommand } from "../command";
import { exitStatus, report } from "../output";
import { watchTeam } from "../team";

/** Under the minute after which many clients give up on a call. */
const defaultWaitSeconds = 50;
const longestWaitSeconds = 24 * 60 * 60;

export const serve: Subcommand = {
  usage: [
    ["serve [--wait SECONDS]", "Be an MCP server on stdio, so that another agent's calls pass the gate."],
  ],
  flags: ["approve", "wait"],
  maxWords: 0,
  async run(workspace, _words, { wait = String(defaultWaitSeconds) }) {
    if (!/^\d+(\.\d+)?$/.test(wait) || Number(wait) > longestWaitSeconds)
      throw new UsageError(`--wait takes a number of seconds, from 0 to ${longestWaitSeconds}.`);
    if (isWorkerOf(workspace.root, process.env))
      throw new UsageError(
        "This workspace's Holdfast started this as its own worker, and cannot serve itself.",
      );
    // While the configuration is faulty, the agent is told why with each call, and need not reconnect afterwards.
    workspace.setAttended(false);
    try {
      start(workspace);
    } catch (error) {
      if (!workspace.config.current().policy.fault) throw error;
      report(errorMessage(error));
      workspace.start();
    }
    const stopWatching = watchTeam(workspace);
    const gate = new ServedGate(workspace);
    const stop = new AbortController();
    // Clients send these as they leave, often one after another, and a write that has left must be seen through.
    for (const signal of stopSignals) process.on(signal, () => stop.abort());
    void workspace.ready(stop.signal).then(() => stop.signal.aborted || reportProblems(workspace));
    const server = await import("../../serve/server");
    await server.serve(workspace, gate, { waitMs: Number(wait) * 1000, signal: stop.signal, report });
    stop.abort();
    stopWatching();
    return exitStatus.finished;
  },
};
