import type { Answer, Hold, Marks, Tick } from "../core/approval";
import { hasTrait, type Caller, type CallResult, type Run, type Verdict } from "../core/call";
import type { Secrets } from "../core/masker";
import { errorMessage, oneLine } from "../core/text";
import { textResult, type Args, type Assessment, type Tool, type ToolResult } from "../core/tool";
import { digest } from "../system/ids";
import type { Claims } from "./claims";

/** Why a call is held, as a person is shown it. */
export type Grounds = Pick<
  Hold,
  | "reasons"
  | "repeats"
  | "grantable"
  | "grantOnly"
  | "readOffers"
  | "change"
  | "changeDigest"
  | "mayBeLost"
  | "description"
  | "descriptionDigest"
  | "needsSecondPerson"
  | keyof Sharing
>;

/** What a hold in a team's ledger is bound to. */
export type Sharing = Pick<Hold, "team" | "askedBy" | "workerAddress">;

/** A call whose tool exists and whose arguments fit. */
export interface Proposal {
  tool: Tool;
  args: Args;
  /** The arguments as they were asked, once a person has put others in their place. */
  askedArgs?: Args;
  key?: string;
  caller: Caller;
  /** As of the latest ruling. */
  assessment: Assessment;
  /** As of the latest ruling. Absent if its hold would stay on this machine. */
  sharing?: Sharing;
  /** It entered as a read, or a rule or a grant has made it one since. It never becomes a write again. */
  isRead: boolean;
  /** The question that a person answered by approving these arguments. */
  approval?: Hold & Pick<Tick, "answeredAt" | "approver">;
  /** A person was asked about it before its run was resumed, so it is no slip. */
  wasAsked?: boolean;
  /** What a person has made of it while it was held. */
  marks: Marks;
  /** If set, no grant covers the call, and this is the reason that the person is shown. */
  caution?: string;
  /** See `Call.doubt`. */
  doubt?: string;
  /** Where it sets its part of a budget aside, and under which id. */
  claim?: { claims: Claims; call: string };
}

/** Whose calls a run makes: see `Hold.origin`. */
export function originOf({ chat, view }: Run): string {
  if (view.agent !== undefined) return `agent:${view.agent}`;
  if (view.kind !== "call") return `chat:${chat}`;
  const first = view.items.find((item) => item.type === "call");
  return first?.nests ? `script:${first.tool.replace(/^script__/, "")}:${digest(first.args)}` : "hand";
}

/** The start of what a run was asked. A call by hand is named without its arguments, which may be a file's text. */
export function requestOf(run: Run, secrets?: Secrets): string {
  // A secret may have been found since the run began.
  const start = run.view.text.slice(0, 2_000);
  const text = secrets?.mask(start) ?? start;
  return oneLine(originOf(run) === "hand" ? text.split(" ", 2).join(" ") : text, 200);
}

export function useEdit(proposal: Proposal, args: Args): void {
  if (digest(args) === digest(proposal.args)) return;
  proposal.askedArgs ??= proposal.args;
  proposal.args = args;
}

export function assess(tool: Tool, args: Args, { run }: Caller): Assessment {
  try {
    return tool.assess?.(args, run) ?? { effect: tool.effect };
  } catch (error) {
    return { effect: tool.effect, failure: errorMessage(error) };
  }
}

/** What a person must have been told for their approval to count. */
export function risksOf({ sensitive, reason }: Assessment): string[] {
  return [sensitive, reason].filter((risk) => risk !== undefined);
}

export const stoppedBeforeSending = "The run was stopped before this call was sent.";

export function notRun(verdict: Verdict | undefined, why: string): CallResult {
  return { ...textResult("not-run", why), verdict };
}

/** A call that ends while its question, or one that it is queued behind, still stands. */
export function leftWaiting({ verdict }: CallResult): CallResult {
  return { ...notRun(verdict, "Nothing was sent yet: this waits for the user's answer."), resumable: true };
}

export function sent(result: ToolResult): CallResult {
  const advice =
    "It may or may not have taken effect. Check with a read, or ask the user, before sending it again.";
  const remark = result.outcome === "unknown" ? advice : undefined;
  return Object.assign(
    {},
    result,
    { verdict: "RUN", remark } as const,
    result.outcome === "not-run" && { isOutage: true },
  );
}

export function givenAgain(result: ToolResult, caller: Caller): CallResult {
  const why = "This exact call has already run, so it was not sent again: this is its recorded result.";
  return {
    ...result,
    verdict: "DEDUP",
    remark: hasTrait(caller, "makesSlips") ? `${why} Proposing it again will ask the user.` : why,
  };
}

export function declined(answer: Exclude<Answer, { kind: "approve" }>, reasons: string[]): CallResult {
  if (answer.kind === "nobody-to-ask") {
    const why = `Declined: this call needs a person's approval, and nobody is there to ask. ${reasons.join(" ")}`;
    return { ...notRun("HOLD", why), declinedBy: "nobody-to-ask" };
  }
  const reason = answer.reason?.trim() ? ` Their reason: ${answer.reason}` : "";
  return { ...notRun("HOLD", `The user declined this call.${reason}`), declinedBy: "person" };
}

export function withRemarks(result: CallResult, remarks: string[]): CallResult {
  return remarks.length === 0
    ? result
    : { ...result, remark: [...remarks, result.remark ?? []].flat().join(" ") };
}
