import { finished } from "node:stream/promises";
import * as z from "zod";
import { defineTool } from "../../core/built-in";
import { hasTrait } from "../../core/call";
import { commandHost, localPortOf } from "../../core/hosts";
import { count } from "../../core/text";
import {
  dataResult,
  note,
  resultData,
  type Assessment,
  type CallContext,
  type Tool,
  type ToolResult,
} from "../../core/tool";
import { describeExit } from "../../system/process";
import { untilAborted } from "../../system/waiting";
import type { PathPolicy } from "../path-policy";
import type { SecretValues } from "../secret-values";
import { parseCommandLine } from "../shell/command-line";
import { grantableSubcommands } from "../shell/git-subcommands";
import type { Jobs } from "../shell/jobs";
import type { NetworkRequest } from "../shell/network";
import { networkHint } from "../shell/network-hints";
import { NewSecrets } from "../shell/new-secrets";
import { Output } from "../shell/output";
import type { Shell } from "../shell/shell";
import type { CommandCovers, Cover } from "../undo/cover";
import { lane } from "./parts";

const defaultTimeoutSeconds = 120;
const mostHosts = 50;
/** How long to wait for the last output after an exit. A background job holds the streams open for good. */
const lastOutputMs = 500;
const soundsRefused = /read-only file system|permission denied|not permitted|EROFS/i;

const schema = z.lazy(() =>
  z.object({
    command: z.string().min(1),
    access: z.enum(["read", "workspace", "repository", "full"]),
    hosts: z.array(z.string()).optional().describe("Such as pypi.org, *.example.com or localhost:5432."),
    background: z
      .boolean()
      .optional()
      .describe("Starts a job. Later commands reach its ports with no `hosts`."),
    timeoutSeconds: z
      .number()
      .positive()
      .max(86_400)
      .optional()
      .describe(`Default ${defaultTimeoutSeconds}.`),
  }),
);
type ShellArgs = z.output<typeof schema>;

export function shellTool(
  shell: Shell,
  jobs: Jobs,
  secrets: SecretValues,
  undo: CommandCovers,
  isTrusted: () => boolean,
  pathPolicy: () => PathPolicy,
): Tool {
  return defineTool({
    name: "shell",
    description:
      `Runs a ${process.platform === "win32" ? "Git Bash (if absent, PowerShell)" : "bash"} line in the workspace's ` +
      "root, with no input. Ask for the least `access` that works; the system enforces it. " +
      "`read` writes only to $TMPDIR. `workspace` also writes the workspace, except .git and configuration. " +
      "`repository` also lets git commit, switch and stash. " +
      "These see no secrets, and reach only `hosts`. `full` is unconfined.",
    effect: "irreversible",
    lane,
    schema,
    assess: (args) => assess(shell, undo, schema.parse(args), isTrusted()),
    run(request, context) {
      if (request.background) return startJob(jobs, undo, request, context);
      const { access, network } = allowedBy(context, request);
      const run = (cover?: Cover): Promise<ToolResult> => {
        const newSecrets = new NewSecrets(pathPolicy);
        const stopListening =
          network.hosts.length > 0 ? undo.usersChange.on((paths) => newSecrets.addAmong(paths)) : undefined;
        return execute(shell, jobs, secrets, newSecrets, request, context, cover).finally(stopListening);
      };
      return access === "read" ? run() : undo.command(context, run);
    },
  });
}

function assess(shell: Shell, undo: CommandCovers, request: ShellArgs, isTrusted: boolean): Assessment {
  const { command, access, background } = request;
  const named = access === "full" ? [] : hostsOf(request, shell);
  const sandbox = access === "full" ? undefined : shell.sandbox(named.length > 0 || background === true);
  const needsFullAccess = !sandbox || "fault" in sandbox;
  const hosts = needsFullAccess ? [] : named;
  const parsed = parseCommandLine(command);
  const { startsBackgroundJob: _job, expanded: _expanded, ...line } = parsed;
  const repository =
    access === "repository" && !needsFullAccess ? { subcommands: grantableSubcommands(parsed) } : undefined;
  const facts = {
    // PowerShell would read the same words differently.
    commandLine: { ...line, isOpaque: line.isOpaque || !shell.bash(), needsFullAccess, hosts, repository },
    repeatable: !needsFullAccess,
  };
  const held = (reason: string): Assessment => ({ ...facts, effect: "irreversible", reason });
  if (!sandbox) return held("This command runs unconfined, with your files, credentials and network.");
  if ("fault" in sandbox)
    return held(`There is no sandbox here, so this command runs unconfined. ${sandbox.fault}`);
  if (repository)
    return held(
      "This command can change git's commits, branches, index and stashes, which Undo does not take back." +
        (repository.subcommands
          ? ""
          : ' It may drop, delete, force or run something else, so no grant covers it, and no rule without "access": "repository".'),
    );
  if (access === "workspace") {
    const why = undo.whyHold();
    return why ? held(why) : { ...facts, effect: "reversible" };
  }
  // A command that reaches out, or lives on, is no mere read: it is recorded, and never run ahead of time.
  return isTrusted
    ? { ...facts, effect: hosts.length > 0 || background ? "reversible" : "read" }
    : held("This folder is not trusted, so even a command that only reads is held.");
}

/** A port that a job listens on leads to that job, so nobody needs to be asked about it. */
function hostsOf({ hosts = [] }: ShellArgs, shell: Shell): string[] {
  if (hosts.length > mostHosts) throw new Error(`A command can have ${mostHosts} hosts at most.`);
  const jobPorts = shell.networks.jobPorts();
  return [...new Set(hosts.map(commandHost))].filter((host) => !jobPorts.has(localPortOf(host) ?? 0));
}

/** What the gate ruled on, which may differ from what was asked. */
function allowedBy(
  { assessment, caller, run }: CallContext,
  request: ShellArgs,
): { access: ShellArgs["access"]; network: NetworkRequest } {
  const { needsFullAccess, hosts = [] } = assessment.commandLine ?? {};
  // A request to a job's server can make it write.
  const reachesJobs = !hasTrait(caller, "onlyReads") && !run.view.isPlan;
  return {
    access: needsFullAccess ? "full" : request.access,
    network: { hosts, isJob: request.background === true, reachesJobs },
  };
}

async function startJob(
  jobs: Jobs,
  undo: CommandCovers,
  request: ShellArgs,
  context: CallContext,
): Promise<ToolResult> {
  const allowed = allowedBy(context, request);
  const covered = allowed.access === "read" ? undefined : await undo.job(context);
  const id = await jobs.start({ ...request, ...allowed, covered }, context);
  return dataResult(id, `[Job ${id} has started. The tool "job" reads its output and stops it.]`);
}

async function execute(
  shell: Shell,
  jobs: Jobs,
  secrets: SecretValues,
  newSecrets: NewSecrets,
  request: ShellArgs,
  context: CallContext,
  cover?: Cover,
): Promise<ToolResult> {
  const { command, timeoutSeconds = defaultTimeoutSeconds } = request;
  const { run, callId, signal, assessment } = context;
  const { access, network } = allowedBy(context, request);
  network.maySend = async () => {
    newSecrets.addFound(await jobs.look());
    return !newSecrets.signal.aborted;
  };
  const child = await shell.start(command, access, signal, network, cover);
  newSecrets.follow(child);
  const output = new Output((text) => {
    // It may be printing a secret that it has just written.
    secrets.readChanged();
    run.emit({ type: "call-logged", call: callId, text });
  });
  const streams = [child.stdout, child.stderr];
  const learn = secrets.watchGit(assessment.commandLine?.commands ?? []);
  const take = (chunk: Buffer): void => {
    learn(chunk);
    output.add(chunk);
  };
  // The sandbox keeps its error stream for what it has to say itself.
  let told = "";
  const tell = (chunk: Buffer): void => void (told += chunk.toString());
  child.stdout.on("data", take);
  child.stderr.on("data", access === "full" ? take : tell);
  const drained = Promise.allSettled(streams.map((stream) => finished(stream)));

  const deadline = AbortSignal.timeout(Math.ceil(timeoutSeconds * 1000));
  await untilAborted(child.exited, AbortSignal.any([signal, deadline, newSecrets.signal]));
  const [isStopped, timedOut, isCutOff] = [signal.aborted, deadline.aborted, newSecrets.signal.aborted];
  if (isStopped || timedOut || isCutOff) await child.stop();
  else await untilAborted(drained, AbortSignal.timeout(lastOutputMs));
  for (const stream of streams) stream.off("data", take).resume();
  // It may have made a secret file, and printed it too.
  if (access !== "read") secrets.search();
  await untilAborted(secrets.upToDate(), signal);
  const printed = output.finish(hasTrait(context.caller, "wantsWhole"));
  const text = resultData(printed);
  const refusals = child.network?.notes() ?? [];
  const result = (outcome: "done" | "failed", remark = text ? undefined : "No output."): ToolResult => ({
    ...printed,
    outcome,
    content: [
      ...printed.content,
      ...(told ? [note(told.trim())] : []),
      ...[...refusals, remark ?? []].flat().map((each) => note(`[${each}]`)),
    ],
  });
  const hasJob = parseCommandLine(command).startsBackgroundJob;
  const keepsJob = hasJob && access === "full" && !isStopped && !timedOut;
  if (!keepsJob) void shell.stop(child);
  if (isStopped) return result("failed", "The command was stopped.");
  if (isCutOff)
    return result(
      "failed",
      `The command was ended, because the secret file ${String(newSecrets.signal.reason)} was made while it ran, and it could have sent that file to its hosts. Run what is left of it again.`,
    );
  if (timedOut)
    return {
      ...result("failed", `The command was ended after ${count(timeoutSeconds, "second")}.`),
      timedOut,
    };
  const exit = await child.exited;
  const hasFailed = exit.code !== 0;
  const ending = { output: text, hasFailed, mirrors: () => shell.mirrorHosts(), failedJobs: jobs.failures() };
  const offline = access === "full" || refusals.length > 0 ? undefined : networkHint(ending);
  if (!hasFailed)
    return result(
      "done",
      hasJob && !keepsJob ? "What it started with & ended with it. Use `background` for a job." : offline,
    );
  const mayBeHidden = /no such file|ENOENT/i.test(text) && /(^|[\s"'=])(\.\.|~|\/)/.test(command);
  const hidden = mayBeHidden
    ? " Files outside the workspace are hidden unless files.readable names them."
    : "";
  const isRefused = access !== "full" && (mayBeHidden || soundsRefused.test(text));
  const hint = isRefused ? ` It ran confined to "${access}" access.${hidden}` : "";
  return result("failed", `The command ${describeExit(exit)}.${hint}${offline ? ` ${offline}` : ""}`);
}

export function jobTool(jobs: Jobs): Tool {
  return defineTool({
    name: "job",
    description: "Reads, stops or lists the shell's background jobs.",
    effect: "read",
    // Reads overlap, so it would otherwise not wait for a `sleep` or a `curl` that was asked for before it.
    lane: { ...lane, exclusive: true },
    schema: z.lazy(() => z.object({ action: z.enum(["output", "stop", "list"]), id: z.string().optional() })),
    assess: ({ action }) => ({ effect: action === "stop" ? "reversible" : "read", repeatable: true }),
    async run({ action, id }, { signal }) {
      if (action === "list") return jobs.list();
      if (id === undefined) throw new Error("Give the job's `id`.");
      if (action === "output") return jobs.output(id, signal);
      await jobs.stop(id);
      // A script must not be told that stopping failed because the output was long.
      return { ...(await jobs.output(id, signal)), incomplete: undefined };
    },
  });
}
