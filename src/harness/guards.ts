import type { Hold } from "../core/approval";
import { hasTrait, type Caller, type CallResult, type Gate } from "../core/call";
import type { Guard } from "../core/policy";
import { errorMessage, oneLine } from "../core/text";
import { digest } from "../system/ids";
import type { Saved } from "./kept-writes";
import type { Ledger } from "./ledger";
import { notRun, type Proposal } from "./proposal";
import { matchesAnyName } from "./rules";
import type { Turn } from "./store";

const longestLine = 300;
/** Each row takes a sandbox and its reads, and the person waits for the whole list. */
const rowsDescribed = { least: 50, most: 500, forMs: 5_000, atOnce: 2 };

export type Description = Pick<Hold, "description" | "descriptionDigest">;

/** One call, as its guards are asked about it. */
export interface GuardedCall {
  /** All that are in force. */
  guards: Guard[];
  gate: Gate;
  proposal: Proposal;
  /** The call under which their reads are shown. */
  call: string;
  signal: AbortSignal;
}

/** The first guard's rejection, if any. One that fails has not said yes, so it rejects too. */
export async function askGuards(guarded: GuardedCall): Promise<CallResult | undefined> {
  const { guards, gate, proposal, signal } = guarded;
  for (const guard of guardsOf(guards, proposal)) {
    const rejection = await guard.check?.(proposal.args, gate, asGuard(guarded)).then(
      (reason) => (reason === undefined ? undefined : rejectedBy(guard, `rejects this call: ${reason}`)),
      (error: unknown) => failureOf(guard, "failed", error),
    );
    if (signal.aborted) return undefined;
    if (rejection) return rejection;
  }
  return undefined;
}

/** What the guards say that the call would do. One that fails says so, and stops nothing: a person decides. */
export async function describeCall(guarded: GuardedCall): Promise<Description> {
  const { guards, gate, proposal } = guarded;
  const describers = guardsOf(guards, proposal).filter((guard) => guard.describe);
  const about = proposal.caller.undoing?.about;
  if (describers.length === 0) return { description: about };
  // The reads of hundreds of rows would bury the chat.
  const caller = { ...asGuard(guarded), run: { ...proposal.caller.run, emit() {} } };
  const lines: string[] = [];
  let isWhole = true;
  for (const guard of describers) {
    const line = await guard.describe!(proposal.args, gate, caller).catch((error: unknown) => {
      isWhole = false;
      return `The guard ${guard.name} could not describe this call: ${errorMessage(error)}`;
    });
    if (line?.trim()) lines.push(oneLine(line, longestLine));
  }
  return {
    description: [about ?? [], lines].flat().join(" · ") || undefined,
    descriptionDigest: isWhole ? digest(lines) : undefined,
  };
}

/** Describes a review's rows from the top, as far as is quick. The first row that is left out says so. */
export async function describeRows(
  rows: Proposal[],
  review: Omit<GuardedCall, "proposal">,
): Promise<Map<Proposal, Description>> {
  const { least, most, forMs, atOnce } = rowsDescribed;
  const describers = review.guards.filter((guard) => guard.describe);
  const wanted = rows.filter((row) => guardsOf(describers, row).length > 0);
  const found = new Map<Proposal, Description>(
    rows.map((row) => [row, { description: row.caller.undoing?.about }]),
  );
  const deadline = Date.now() + forMs;
  let next = 0;
  let hasTimedOut = false;
  const goesOn = (): boolean =>
    !hasTimedOut && next < Math.min(wanted.length, Date.now() < deadline ? most : least);
  async function describeOnward(): Promise<void> {
    while (goesOn() && !review.signal.aborted) {
      const proposal = wanted[next++]!;
      const began = Date.now();
      found.set(proposal, await describeCall({ ...review, proposal }));
      hasTimedOut ||= Date.now() - began > forMs;
    }
  }
  await Promise.all(Array.from({ length: atOnce }, describeOnward));
  if (next < wanted.length)
    found.set(wanted[next]!, {
      description: "From this row on there are no descriptions, which would take too long.",
    });
  return found;
}

/** Whether the guards now say something else than the person was told. An edit of their own was never described. */
export async function isDescribedOtherwise(guarded: GuardedCall): Promise<boolean> {
  const { approval, args } = guarded.proposal;
  if (approval?.descriptionDigest === undefined || digest(approval.args) !== digest(args)) return false;
  const now = await describeCall(guarded);
  return "descriptionDigest" in now && now.descriptionDigest !== approval.descriptionDigest;
}

/**
 * Runs each `save`. The write belongs to the first guard that can undo it: one with an `undo` whose `save`, if it
 * has one, gave something. The writes of an undo are not undone in their turn.
 */
export async function askToSave(guarded: GuardedCall): Promise<{ rejection?: CallResult; saved?: Saved }> {
  const { guards, gate, proposal, signal } = guarded;
  if (proposal.isRead || proposal.caller.undoing) return {};
  const all: Saved[] = [];
  for (const guard of guardsOf(guards, proposal)) {
    try {
      const saved = await guard.save?.(proposal.args, gate, asGuard(guarded));
      if (guard.save ? saved !== null : guard.canUndo) all.push({ guard, saved });
    } catch (error) {
      return signal.aborted ? {} : { rejection: failureOf(guard, "could not save a way back", error) };
    }
  }
  return { saved: all.find(({ guard }) => guard.canUndo) ?? all[0] };
}

function asGuard({ proposal, call, signal }: GuardedCall): Caller {
  return { kind: "guard", run: proposal.caller.run, signal, mayUse: () => true, parent: call };
}

function rejectedBy({ name }: Guard, why: string): CallResult {
  return notRun("REJECT", `The guard ${name} ${why}`);
}

function failureOf(guard: Guard, what: string, error: unknown): CallResult {
  return { ...rejectedBy(guard, `${what}, so the call is rejected: ${errorMessage(error)}`), isOutage: true };
}

/**
 * Writes that share a guard run one at a time, across processes and a team's machines, so that what the guard read
 * stays true until the write ends. `work` is told how to check that the turn is still its own.
 */
export async function inGuardsTurn<Result>(
  ledger: Ledger,
  { guards, proposal, signal }: GuardedCall,
  work: (hasTurn: () => boolean) => Promise<Result>,
): Promise<Result | undefined> {
  // In one order everywhere, so that two writes never wait for each other.
  const names = proposal.isRead
    ? []
    : guardsOf(guards, proposal)
        .map(({ name }) => name)
        .sort();
  const turns: Turn[] = [];
  const isWorkers = proposal.tool.worker !== undefined;
  try {
    for (const name of new Set(names)) {
      const turn = await ledger.takeTurn(`guard-${digest(name)}`, isWorkers, signal);
      if (!turn) return undefined;
      turns.push(turn);
    }
    return await work(() => turns.every((turn) => turn.isHeld()));
  } finally {
    for (const turn of turns) turn.release();
  }
}

export function guardsOf(guards: Guard[], { tool, caller }: Proposal): Guard[] {
  return hasTrait(caller, "isCheck") ? [] : guards.filter((each) => matchesAnyName(each.guards ?? "*", tool));
}
