import { nameOrigin } from "./approval";
import { describeAuthority, type Authority, type CallResult } from "./call";
import { count } from "./text";
import type { Args, Outcome } from "./tool";
import type { CallView } from "./view";

/** How long the writes of a script that did not finish count as repeats. */
export const unfinishedForMs = 24 * 60 * 60 * 1000;

/** What is synced to disk before a write is sent. */
export interface WriteIntent {
  id: string;
  at: number;
  chat: string;
  run: string;
  call: string;
  tool: string;
  lane?: string;
  /** The key that a script gave. */
  key?: string;
  /** A fingerprint of the script that made it, and of that script's input. */
  script?: string;
  /** In the ledger, secrets are masked and a file's text is a digest. */
  args: Args;
  authority: Authority;
  /** What it took from each budget that covered its tool, by `Budget.key`. */
  charges?: Record<string, number>;
  /** The hold whose approval this has spent, and the login of the person who gave that. */
  hold?: string;
  approver?: string;
  /** The login and the machine that sent it. These four are absent in format 1. */
  user?: string;
  host?: string;
  /** As a hold's. */
  origin?: string;
  request?: string;
  /** The guard that kept what it takes to undo this, and the name under which that is stored. */
  kept?: { guard: string; name: string };
  /** The entry that this write helps to undo. */
  undoes?: string;
}

export interface LedgerEntry extends WriteIntent {
  /** `running` only while the process that sent it lives. */
  outcome: Outcome | "running";
  /** When a person replaced `unknown` with what they found out. */
  settledAt?: number;
  /** Its sender's own outcome arrived after a person had settled it as this, and counts instead. */
  overrode?: Settlement;
  /** It is known only from the team's ledger, so this workspace has neither its chat nor a way back. */
  isRemote?: boolean;
  /** How its result began, if a team's ledger has that. */
  result?: string;
  /** How far its guard's undo has come. `begun` can be carried on. */
  undone?: "begun" | "wholly";
}

export type WriteFacts = Pick<
  WriteIntent,
  "chat" | "run" | "tool" | "args" | "user" | "host" | "origin" | "request"
>;

/** A write that was not let through. It is kept only to be listed. */
export interface Refusal extends WriteFacts {
  id: string;
  at: number;
  outcome: "declined" | "rejected" | "denied";
  /** A person's login. Absent if nobody was there to ask. */
  declinedBy?: string;
  /** The start of the person's or the gate's reason. */
  result: string;
}

/** Where a team's ledger is, or a sentence on why it cannot be used, as when it waits to be accepted. */
export type TeamSettings = { url: string; project: string } | { fault: string; awaitsAcceptance?: boolean };

export interface TeamStatus {
  /** `unreachable` mends itself, while `unusable` needs a person. No worker's write is sent in either. */
  state: "connecting" | "connected" | "unreachable" | "unusable";
  project?: string;
  /** As the server reports it. */
  login?: string;
  /** Whole sentences, with no password. They may hold foreign text. */
  problem?: string;
  /** It is unusable only because the user has yet to accept it, or its change or removal. */
  awaitsAcceptance?: boolean;
  /** When the trouble began, or 0 if there has been no connection yet. */
  since?: number;
}

/** Which of a team's older entries are needed. */
export interface Wanted {
  key?: string;
  /** Scripts' latest writes with this fingerprint. */
  print?: string;
  /** The writes that spent this hold's approval. */
  hold?: string;
  /** What this login's runs of a script have written. */
  script?: { print: string; since: number };
  ids?: string[];
  /** All from this time on. */
  since?: number;
  /** At least so many of the newest. */
  latest?: number;
}

export type Settlement = "done" | "not-run";

/** What a chat needs from the ledger to pick up after a crash. */
export interface CallRecords {
  /** The result of a call that its chat never saw end. */
  recover(chat: string, run: string, call: CallView): CallResult;
  /** Reads what teammates have found out about the chat's calls. Undefined if there is nothing to wait for. */
  loadSettlements(chat: string): Promise<void> | undefined;
  /** What a person found out about this call, if it was `unknown`. */
  settlementOf(chat: string, call: CallView): Settlement | undefined;
  /** Withdraws the questions and answers that a chat's latest run has left. */
  withdraw(chat: string): void;
  /** Deletes the results and the holds that were kept for a chat. `spared` names a part of its folder that stays. */
  forget(chat: string, spared?: string): void;
}

export function describeAllowance({
  authority,
  approver,
}: Pick<WriteIntent, "authority" | "approver">): string {
  return approver === undefined ? describeAuthority(authority) : `approved by ${approver}`;
}

/** Such as "the script refund_late, as LOGIN@MACHINE". Undefined for an entry of format 1. It may hold foreign text. */
export function describeOrigin({ origin, user, host }: WriteFacts): string | undefined {
  return origin && `${nameOrigin(origin)}, as ${user}@${host}`;
}

export function describeUndone(undone: NonNullable<LedgerEntry["undone"]>): string {
  return undone === "wholly" ? "undone" : "undo unfinished";
}

export function describeSettlement(outcome: Settlement): string {
  return `The user has checked, and the call ${outcome === "done" ? "did take effect" : "did not take effect"}.`;
}

export function describeDamage(places: string[]): string {
  return `The ledger is damaged in ${count(places.length, "place")}, so writes may be missing from it. Keyed writes that it lacks are held.`;
}
