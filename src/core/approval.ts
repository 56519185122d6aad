import type { FileChange } from "./assessment";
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
  /** False when no grant could lift the hold, as when an `ask` rule made it. */
  grantable: boolean;
  /** For a command line, a grant covers only these commands. */
  grantCommands?: { commands: string[]; fullAccess: boolean };
  /** To be shown as a diff. */
  change?: FileChange;
  /** A row in the review of the script whose call is `call`. Its arguments cannot be edited. */
  planned?: { cutShort?: string; repeatsRow?: boolean };
}

/** A person's answer to one row of a script's review. It serves one call with exactly those arguments. */
export interface Tick {
  hold: Hold;
  answer: Answer;
}

export interface Repeat extends Pick<LedgerEntry, "id" | "at" | "run" | "args" | "outcome"> {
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
  /** Limits a grant for the shell to lines made of commands that start so. */
  command?: string;
  access?: "full";
  /** The grant lapses when the tool's schema no longer has this digest. */
  schema: string;
}
