import type { LedgerEntry } from "./ledger";
import type { Args } from "./tool";

/** One question to a person. Its id is never used again, so a late click can answer nothing else. */
export interface Hold {
  id: string;
  chat: string;
  run: string;
  call: string;
  batch: string;
  tool: string;
  worker?: string;
  args: Args;
  /** Why the call is held, as sentences. */
  reasons: string[];
  /** Earlier sends that this call may repeat. Those that are `unknown` can be settled. */
  repeats: Repeat[];
  /** False when an `ask` rule holds the call, since that beats any grant. */
  grantable: boolean;
}

export interface Repeat extends Pick<LedgerEntry, "id" | "at" | "args" | "outcome"> {
  sameArgs: boolean;
}

export type Answer =
  /** `args` replaces the proposed arguments. `grant` also allows the tool from now on. */
  | { kind: "approve"; args?: Args; grant?: GrantRequest }
  | { kind: "decline"; reason?: string }
  | { kind: "nobody-to-ask" };

export interface GrantRequest {
  scope: "chat" | "workspace";
  repeatable: boolean;
}

export interface Grant {
  id: string;
  at: number;
  tool: string;
  /** Absent for a grant to the whole workspace. */
  chat?: string;
  repeatable: boolean;
  /** The grant lapses when the tool's schema no longer has this digest. */
  schema: string;
}
