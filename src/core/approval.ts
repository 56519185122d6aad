import type { EarlierRun } from "./call";
import type { LedgerEntry } from "./ledger";
import { replaceUnseen, showJson } from "./text";
import type { Args, FileChange, Query } from "./tool";
import { undoWritesTool } from "./undoing";

/** How long an approval waits for its call. */
export const approvalLastsMs = 24 * 60 * 60 * 1000;

/** One question to a person. Its id is never used again, so a late click can answer nothing else. */
export interface Hold {
  id: string;
  askedAt: number;
  askedFrom: "window" | "command line";
  /** Whose call it is: `chat:ID`, `script:NAME:INPUT`, `hand` or `agent:NAME`. An answer serves no other origin. */
  origin: string;
  /** The start of what the run was asked to do. */
  request: string;
  chat: string;
  run: string;
  call: string;
  batch: string;
  tool: string;
  worker?: string;
  /** See `Tool.workerAddress`. */
  workerAddress?: string;
  /** Names the team's ledger that has it. */
  team?: string;
  /** The asker's login, if the hold is in a team's ledger. Its answer serves no other login. */
  askedBy?: string;
  /** The machine that asked, if the hold came from a team's ledger. It can then be neither edited nor granted. */
  remoteHost?: string;
  /** The asker's own approval is refused. */
  needsSecondPerson?: boolean;
  args: Args;
  key?: string;
  /** The outermost script that makes the call. */
  script?: Omit<EarlierRun, "chat">;
  /** Why the call is held, as sentences. */
  reasons: string[];
  /** What the guards say that `args` would do, such as "Changes 200 rows". Foreign text, and not true of an edit. */
  description?: string;
  /** An approval holds only while the guards say the same. Absent if one of them could not say. */
  descriptionDigest?: string;
  /** Earlier sends that this call may repeat. Those that are `unknown` can be settled. */
  repeats: Repeat[];
  /** False when no grant could lift the hold, as when an `ask` rule made it. */
  grantable: boolean;
  /** What a grant would be limited to. Without this, it would cover every call of the tool. */
  grantOnly?: GrantLimits;
  /** The grants that would make it a read. */
  readOffers?: ReadOffers;
  /** To be shown as a diff. It is never stored, since it has the file's text. */
  change?: FileChange;
  /** An approval holds only while the change has this digest. */
  changeDigest?: string;
  /** The ledger is damaged, and may have lost this write's key. */
  mayBeLost?: boolean;
  /** A row in the review of the script whose call is `call`. Its arguments cannot be edited. */
  planned?: {
    cutShort?: string;
    repeatsRow?: boolean;
    /** If this row is declined, the script does not go on to the rows after it. */
    stopsScript?: boolean;
  };
}

/** What a person has made of a held call without answering yet. It lasts until the call is answered. */
export interface Marks {
  isTicked: boolean;
  /** In place of the proposed arguments. Never absent while there is a `fault`, so the call counts as edited. */
  args?: Args;
  /** The edit as it was typed. */
  draft?: string;
  /** Why the draft cannot be sent. The call cannot be approved until that is mended or the edit discarded. */
  fault?: string;
  /** For the model, should the call be declined. */
  reason?: string;
  /** The reason was typed for this call, and not for its whole review. */
  isOwnReason?: boolean;
  /** A person has changed one of the above. */
  isTouched: boolean;
  /** It joined a review that was already open, and so started unticked. */
  isLate?: boolean;
}

export type MarksChange = Partial<Omit<Marks, "fault" | "isTouched" | "isLate">>;

/** A held call as a card or a notification showed it at the moment of an answer. */
export interface ShownHold extends Pick<Marks, "isTicked" | "args" | "reason"> {
  id: string;
}

/** `approve` is for the ticked calls, and declines the others. */
export type Decision = { kind: "approve"; grant?: GrantRequest } | { kind: "decline" };

/** A person's answer to a hold, or to one row of a script's review. It serves one call with exactly those arguments. */
export interface Tick {
  hold: Hold;
  answer: Answer;
  answeredAt?: number;
  /** The login of the person who answered. */
  approver?: string;
}

export interface Repeat extends Pick<
  LedgerEntry,
  "id" | "at" | "run" | "args" | "outcome" | "settledAt" | "undone"
> {
  sameArgs: boolean;
  /** The other workspace that sent it, which is the only place to settle it. */
  workspace?: string;
  /** It was sent while the configuration named another team's ledger, or another project of it. */
  isOfAnotherTeam?: boolean;
}

export type Answer =
  /** `args` replaces the proposed arguments. `grant` also allows the tool from now on. */
  | { kind: "approve"; args?: Args; grant?: GrantRequest }
  | { kind: "decline"; reason?: string }
  | { kind: "nobody-to-ask" };

export interface ReadOffers {
  /** "Always run read-only SQL". */
  sql?: Query;
  /** "This tool only reads". It is never for a call that is reviewed with others. */
  all?: true;
}

export interface GrantRequest {
  /** Takes one of the hold's `readOffers`, in place of allowing the tool. */
  reads?: keyof ReadOffers;
  scope: "chat" | "workspace";
  repeatable: boolean;
}

export interface GrantLimits {
  /** For the shell: exactly this command line. */
  line?: string;
  /** For the shell: these subcommands of git, with `repository` access. */
  subcommands?: string[];
  /** The line may run unconfined. */
  access?: "full";
  /**
   * With a `line`, that line may reach these. Otherwise any worker's read may be given an address on them, and no
   * tool is allowed by this.
   */
  hosts?: string[];
  /** Any confined command may reach the `hosts` too. */
  servesCommands?: boolean;
  /** The tool's calls are reads: all of them, or those with read-only SQL. No write is allowed by this. */
  reads?: true | Query;
}

export interface Grant extends GrantLimits {
  id: string;
  at: number;
  tool: string;
  /** Absent for a grant to the whole workspace. */
  chat?: string;
  repeatable: boolean;
  /** The grant lapses when the tool's schema no longer has this digest. */
  schema: string;
}

/** All that a grant covers, in words that can follow "Always allow". Every front end uses these. */
export function describeGrant({
  tool,
  subcommands,
  line,
  access,
  hosts,
  servesCommands,
  reads,
}: GrantLimits & { tool: string }): string {
  if (reads === true) return `${tool} with any arguments, as a tool that only reads`;
  if (reads) {
    const others = new Intl.ListFormat("en").format(reads.others.map((name) => showJson(name)));
    return `${tool} with read-only SQL${others && `, for the same ${others}`}`;
  }
  if (subcommands) {
    const names = new Intl.ListFormat("en").format(subcommands.map((name) => `git ${name}`));
    return `${names}, with any files, names and messages, confined to the workspace and its repository, but never to drop, delete, prune, amend or force`;
  }
  if (hosts && line === undefined)
    return servesCommands
      ? `confined commands and workers' reads to reach ${hosts.join(", ")}`
      : `any worker's reads of addresses on ${hosts.join(", ")}`;
  if (line === undefined) return `${tool} with any arguments`;
  const where = access ? "unconfined, with your files, credentials and network" : "confined to the workspace";
  return `exactly the line ${showJson(line)}, as often as it is asked for, ${where}${hosts ? `, reaching ${hosts.join(", ")}` : ""}`;
}

export function describeSqlGrants(holds: Hold[]): string {
  const granted = holds.map(({ tool, readOffers }) => describeGrant({ tool, reads: readOffers?.sql }));
  return [...new Set(granted)].join("; and ");
}

/** `review` has the held call and those that wait with it. */
export function offersOnlyReads(review: Hold[]): boolean {
  return review.length === 1 && review[0]!.readOffers?.all === true && !review[0]!.planned;
}

export function onlyReadsWarning(tool: string): string {
  return (
    `Holdfast cannot check this. In this workspace, ${tool} will run unasked with any arguments, in plan mode too. ` +
    "Its calls will not be in the ledger, and may be sent twice. Confirm only if it can never change anything."
  );
}

/** Who asked, in words that can follow "Asked by". It may hold foreign text. */
export function describeAsker({ origin, askedFrom }: Pick<Hold, "origin" | "askedFrom">): string {
  if (origin.startsWith("agent")) return nameOrigin(origin);
  return `${nameOrigin(origin)} ${askedFrom === "window" ? "in the editor" : "on a command line"}`;
}

export function nameOrigin(origin: string): string {
  const [, kind, name = ""] = /^(\w+):?(.*)$/s.exec(origin) ?? [];
  if (kind === "agent") return `the agent ${name}`;
  if (name.startsWith(`${undoWritesTool}:`)) return "an undo";
  return { chat: "a chat", hand: "a person" }[kind ?? ""] ?? `the script ${name.replace(/:\w+$/, "")}`;
}

export function mayRepeat({ repeats, mayBeLost, planned }: Hold): boolean {
  return repeats.length > 0 || mayBeLost === true || planned?.repeatsRow === true;
}

/** The rows that, if declined, would end their script before a later row. */
export function scriptEnders(holds: Hold[]): Hold[] {
  return holds.slice(0, -1).filter(({ planned }) => planned?.stopsScript);
}

/** The ticked rows that their script would not reach, because it ends at an unticked row before them. */
export function unreached(holds: Hold[], isTicked: (hold: Hold) => boolean): Set<Hold> {
  const ended = new Set<string>();
  const rows = new Set<Hold>();
  for (const hold of holds) {
    if (!isTicked(hold) && hold.planned?.stopsScript) ended.add(hold.batch);
    else if (isTicked(hold) && ended.has(hold.batch)) rows.add(hold);
  }
  return rows;
}

/** For text that a person approves: what cannot be seen is spelt as an escape instead of being dropped. */
export function spellOutUnseen(text: string): string {
  return replaceUnseen(text, (character) => showJson(character).slice(1, -1));
}
