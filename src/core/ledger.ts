import type { Authority } from "./call";
import type { Args, Outcome } from "./tool";

/** What is synced to disk before a write is sent. */
export interface Intent {
  id: string;
  at: number;
  chat: string;
  run: string;
  call: string;
  tool: string;
  lane?: string;
  args: Args;
  authority: Authority;
}

export interface LedgerEntry extends Intent {
  /** `running` only while the process that sent it lives. */
  outcome: Outcome | "running";
  /** When a person replaced `unknown` with what they found out. */
  settledAt?: number;
}

export type Settlement = "done" | "not-run";
