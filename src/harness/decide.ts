import { approvalLastsMs, type GrantLimits, type Hold, type Repeat } from "../core/approval";
import {
  hasTrait,
  type Authority,
  type Call,
  type Caller,
  type CallResult,
  type Verdict,
} from "../core/call";
import { coversHost, isNearby, letsCommandReach, localPortOf } from "../core/hosts";
import { stringsIn } from "../core/json";
import type { Wanted } from "../core/ledger";
import { holdsMask } from "../core/masker";
import type { Policy } from "../core/policy";
import { shorten, showJson } from "../core/text";
import type { Assessment, Tool } from "../core/tool";
import { checkArguments } from "../schema/arguments";
import { digest } from "../system/ids";
import type { Budgets } from "./budgets";
import type { Charges } from "./claims";
import type { Grants } from "./grants";
import type { Entry } from "./entries";
import { fingerprint, type Ledger } from "./ledger";
import { notRun, risksOf, type Grounds, type Proposal } from "./proposal";
import { assessCall, readOffersFor } from "./reads";
import type { Denial, Registry } from "./registry";
import { warnOf, type Precedents, type Repeats } from "./repeats";
import { judge, rulesBinding, type Judgement } from "./rules";

const maskRefused =
  "The arguments hold a mask, which stands for a secret that you were not shown. Sent as it is, it would replace the real value. " +
  "Change only the text around it, or leave this to the user.";

const aboutSql =
  'SQL counts as a read only once the user has answered "Always run read-only SQL", or has a "read" rule for it.';

const noSecondPerson =
  "A rule asks for a second person's approval, and only calls to workers are shared with the team, so nobody can give it.";

type Refused = { kind: "refuse"; result: CallResult };

export type Ruling =
  | Refused
  /** A rule may be missing while the configuration cannot be read, so nothing is decided. */
  | { kind: "await-configuration"; fault: string }
  /** A team's ledger has yet to be read on these subjects, or cannot be reached. */
  | { kind: "await-ledger"; wanted: Wanted }
  /** Its worker is starting again, and has no tools until it is back. */
  | { kind: "await-worker" }
  /** The same write is being sent by another run or process. */
  | { kind: "await-identical"; entry: Entry }
  | { kind: "duplicate"; entry: Entry }
  /** The tool says that the call cannot succeed as things stand. */
  | { kind: "futile"; why: string }
  | { kind: "hold"; grounds: Grounds }
  /** A read needs nobody's authority. */
  | { kind: "send"; authority?: Authority; charges?: Charges };

export interface RulingParts {
  policy(): Policy;
  registry: Registry;
  /** See `Bridge.startingAt`. */
  startingAt(worker: string): string | undefined;
  repeats: Repeats;
  grants: Grants;
  budgets: Budgets;
  ledger: Ledger;
}

/** The gate's first checks: the tool exists, this caller may use it, and the arguments fit. */
export function admit(
  parts: RulingParts,
  call: Pick<Call, "tool" | "args" | "key" | "fault" | "doubt">,
  caller: Caller,
): Refused | { kind: "admit"; proposal: Proposal; dropped: string[] } {
  const admission = parts.registry.admit(call.tool, caller, parts.policy().rules);
  if ("denial" in admission) return deny(admission);
  if (call.fault) return refuse("REJECT", call.fault);
  const { tool } = admission;
  const mayDrop = hasTrait(caller, "makesSlips") && tool.effect === "read" && !tool.makesCalls;
  const checked = checkArguments(tool.inputSchema, call.args, mayDrop);
  if ("fault" in checked) return refuse("REJECT", checked.fault);
  const { args, dropped } = checked;
  const assessment = assessCall(parts, tool, args, caller);
  const isRead = assessment.effect === "read";
  if (hasTrait(caller, "onlyReads") && (!isRead || tool.makesCalls))
    return refuse("DENY", `A ${caller.kind} may only read.${assessment.query ? ` ${aboutSql}` : ""}`);
  const marks = { isTicked: true, isTouched: false };
  // Every call of an undo is given a key, which only its writes need.
  const key = isRead && caller.undoing ? undefined : call.key;
  const proposal = {
    tool,
    args,
    key,
    doubt: call.doubt ?? caller.undoing?.doubt,
    caller,
    assessment,
    isRead,
    marks,
  };
  return refuseInPlanMode(proposal) ?? { kind: "admit", proposal, dropped };
}

/** Comes before rules, grants and approvals, so none of them can lift it. A script's calls share its run. */
function refuseInPlanMode({ args, caller, assessment }: Proposal): Refused | undefined {
  if (!caller.run.view.isPlan) return undefined;
  const { effect, commandLine, reason } = assessment;
  const hasHosts = Array.isArray(args.hosts) && args.hosts.length > 0;
  if (effect === "read" && !(commandLine && (hasHosts || args.background))) return undefined;
  const aboutCommands =
    'A command must be confined to "read" access, with no hosts and not in the background.';
  const details = commandLine
    ? [aboutCommands, args.access === "read" && reason]
    : [assessment.query && aboutSql];
  const why = ["This run is in plan mode, so only reads are sent.", ...details, "Put this step in the plan."];
  return refuse("DENY", why.filter(Boolean).join(" "));
}

/** What may happen to a call at this moment. Checks for repeats, then the rules, then any approval. */
export function decide(parts: RulingParts, proposal: Proposal): Ruling {
  const policy = parts.policy();
  if (policy.fault) return { kind: "await-configuration", fault: policy.fault };
  const obstacle = reassess(parts, policy, proposal);
  if (obstacle) return obstacle;
  const { tool, args, caller, assessment } = proposal;
  const isIrreversible = assessment.effect === "irreversible";
  const { chat } = caller.run;
  const grantedHosts = (): string[] => (proposal.isRead ? parts.grants.hostsForReads(chat) : []);
  const hosts = isIrreversible ? [] : unnamedHosts(proposal, () => [...policy.hosts, ...grantedHosts()]);
  const granted = assessment.effect === "read" ? [] : parts.grants.rulesFor(tool, chat);
  const binding = rulesBinding(caller, policy.rules).filter(
    ({ hasBudget }) => !(hasBudget && proposal.isRead),
  );
  const judgement = judge([...binding, ...granted], tool, args, assessment);

  const { team } = parts.ledger;
  const status = tool.worker === undefined ? undefined : team.status();
  if (status && (assessment.effect !== "read" || judgement.needsSecondPerson)) {
    const wanted = wantedFor(parts, proposal);
    if (!team.knows(wanted)) return { kind: "await-ledger", wanted };
  }
  const member = status?.state === "connected" ? team.member() : undefined;
  proposal.sharing = member && {
    team: member.team,
    askedBy: member.login,
    workerAddress: tool.workerAddress,
  };

  // Repeats are looked for first: after a write has run, a rule's condition often no longer holds for it.
  const mayRepeat = !isIrreversible || judgement.repeatable || assessment.repeatable === true;
  const precedents = parts.repeats.find(proposal, mayRepeat);
  const { inFlight, keyClash, duplicate } = precedents;
  if (inFlight) return { kind: "await-identical", entry: inFlight };
  if (keyClash) {
    return refuse(
      "REJECT",
      `Its key was already used for ${keyClash.tool} ${shorten(showJson(keyClash.args), 500)}.`,
    );
  }
  if (duplicate) return { kind: "duplicate", entry: duplicate };

  if (judgement.deny) return refuse("DENY", judgement.deny);
  if (judgement.reject) return refuse("REJECT", judgement.reject);
  if (!proposal.isRead && holdsMask(args)) return refuse("REJECT", maskRefused);
  if (assessment.failure) return { kind: "futile", why: assessment.failure };

  if (judgement.needsSecondPerson && !member) return refuse("DENY", noSecondPerson);

  const approval = standingApproval(parts.ledger, proposal, judgement);
  const isStale = approval?.changeDigest !== undefined && approval.changeDigest !== digest(assessment.change);
  if (approval && isStale && !approval.planned) {
    return refuse(
      "REJECT",
      "The file changed after this edit was approved, so the approval is stale. Read it again.",
    );
  }
  const commandHosts = unnamedByCommand(parts.grants, policy, proposal);
  if (approval && !isStale && wasShownAll(approval, assessment, precedents, commandHosts)) {
    return { kind: "send", authority: { by: "person", tick: approval.planned && approval.id } };
  }
  const {
    reasons,
    charges,
    use: budget,
  } = parts.budgets.cost(assessment.effect === "read" ? [] : policy.budgets, proposal);
  judgement.ask.push(...reasons);
  const ruling = sendOrHold(proposal, judgement, precedents, hosts, commandHosts);
  // The team may have been asked about this read already.
  if (ruling.kind === "hold" && status?.state === "connecting") return { kind: "await-ledger", wanted: {} };
  if (ruling.kind === "hold")
    ruling.grounds.readOffers = ruling.grounds.grantable ? readOffersFor(policy, proposal) : undefined;
  if (ruling.kind !== "send" || !charges) return ruling;
  return { ...ruling, charges, authority: ruling.authority && { ...ruling.authority, budget } };
}

/** All that a ruling on this write could look up in the ledger. */
export function wantedFor(parts: RulingParts, { tool, args, key, approval, caller }: Proposal): Wanted {
  return {
    key,
    print: fingerprint(tool.name, args),
    hold: approval?.id,
    script: caller.script?.earlier,
    since: parts.budgets.countFrom(parts.policy().budgets, tool),
  };
}

function standingApproval(
  ledger: Ledger,
  { approval, tool }: Proposal,
  judgement: Judgement,
): Hold | undefined {
  if (!approval || ledger.hasSpent(approval.id)) return undefined;
  const { answeredAt = Infinity, team, askedBy, approver, workerAddress } = approval;
  if (answeredAt < Date.now() - approvalLastsMs || hasMoved(approval, tool)) return undefined;
  if (team === undefined) return judgement.needsSecondPerson ? undefined : approval;
  const member = ledger.team.member();
  const isForThis = team === member?.team && askedBy === member.login && workerAddress === tool.workerAddress;
  return isForThis && !(judgement.needsSecondPerson && approver === askedBy) ? approval : undefined;
}

/** Whether its worker now has another address than when this was asked. */
export function hasMoved({ workerAddress }: Hold, tool: Tool): boolean {
  return workerAddress !== undefined && workerAddress !== tool.workerAddress;
}

/** The worker may have restarted, and the world changed, since the last ruling. */
function reassess(parts: RulingParts, policy: Policy, proposal: Proposal): Ruling | undefined {
  const { name, worker, workerAddress } = proposal.tool;
  const found = parts.registry.find(name);
  const startingAt = found || worker === undefined ? undefined : parts.startingAt(worker);
  if ((found?.workerAddress ?? startingAt ?? workerAddress) !== workerAddress)
    return deny({
      denial: "Its worker's address changed while this call waited. Ask again.",
      isMissing: true,
    });
  if (startingAt !== undefined) return { kind: "await-worker" };
  const admission = parts.registry.admit(name, proposal.caller, policy.rules);
  if ("denial" in admission) return deny(admission);
  const { tool } = admission;
  if (hasOtherSchema(tool, proposal.tool))
    return refuse("REJECT", "The tool's schema changed while this call waited.");
  proposal.tool = tool;
  proposal.assessment = assessCall(parts, tool, proposal.args, proposal.caller);
  if (proposal.isRead && proposal.assessment.effect !== "read" && !proposal.assessment.failure) {
    return refuse("REJECT", "This call was asked as a read, and has since become a write. Ask again.");
  }
  return refuseInPlanMode(proposal);
}

function hasOtherSchema(tool: Tool, earlier: Tool): boolean {
  return tool !== earlier && digest(tool.inputSchema) !== digest(earlier.inputSchema);
}

/** An approval does not cover a risk that arose after it, such as a lost sandbox or a link turned elsewhere. */
function wasShownAll(
  approval: Hold,
  assessment: Assessment,
  { repeats, damage }: Precedents,
  commandHosts: string[],
): boolean {
  // A port that led to a job leads to the user's machine once that job has ended.
  const named: string[] = approval.reasons.join(" ").match(/\blocalhost:\d+/g) ?? [];
  if (commandHosts.some((host) => localPortOf(host) && !named.includes(host))) return false;
  const wasShown = ({ id, run, outcome }: Repeat): boolean =>
    approval.repeats.some((shown) => shown.id === id && shown.outcome === outcome) ||
    (approval.planned?.repeatsRow === true && run === approval.run && outcome === "done");
  const risks = [...risksOf(assessment), ...(damage ? [damage] : [])];
  return repeats.every(wasShown) && risks.every((risk) => approval.reasons.includes(risk));
}

/** For a call that nothing forbids and no approval covers: whether it may go unasked, and if not, why. */
function sendOrHold(
  proposal: Proposal,
  judgement: Judgement,
  precedents: Precedents,
  hosts: string[],
  commandHosts: string[],
): Ruling {
  const { assessment, marks, caution, isRead } = proposal;
  const { effect, sensitive, change, commandLine: line } = assessment;
  const allow = sensitive ? judgement.allowByCondition : judgement.allow;
  const lacksAuthority = !allow && (sensitive !== undefined || effect === "irreversible" || hosts.length > 0);
  const reasons = [...warnOf(precedents), ...judgement.ask];
  if (commandHosts.length > 0)
    reasons.push(
      commandHosts.some(isNearby)
        ? `This command can connect to ${commandHosts.join(", ")}. Undo cannot take back what it does there, as in a database.`
        : `This command can send whatever it can read to ${commandHosts.join(", ")}, which you have not allowed.`,
    );
  const doubt = isRead ? undefined : proposal.doubt;
  if (doubt) reasons.push(doubt);
  if (caution && allow?.by === "grant") reasons.push(caution);
  if (!lacksAuthority && reasons.length === 0) {
    if (!marks.isTouched || (marks.isTicked && !marks.args && !marks.reason))
      return {
        kind: "send",
        authority: effect === "reversible" && !sensitive ? { by: "reversible" } : allow,
      };
    reasons.push(
      "This call is now allowed, but you have unticked or edited it, so it waits for your answer.",
    );
  }
  reasons.push(...risksOf(assessment));
  if (!allow && hosts.length > 0)
    reasons.push(
      `This sends whatever is in its address to ${hosts.join(", ")}, which is not among your hosts.`,
    );
  if (reasons.length === 0) reasons.push("This call may not be reversible.");
  if (!allow) reasons.push(...judgement.brokenAllows);

  const subcommands = commandHosts.length === 0 ? line?.repository?.subcommands : undefined;
  const isBeyondGrants = line?.repository !== undefined && !subcommands && lacksAuthority;
  const grantable =
    judgement.ask.length === 0 &&
    !sensitive &&
    !doubt &&
    !precedents.damage &&
    !(isRead && !hosts.length) &&
    !isBeyondGrants;
  const access = line?.needsFullAccess ? ("full" as const) : undefined;
  const grantOnly = line ? { line: line.source, access } : isRead && hosts.length > 0 ? { hosts } : undefined;
  const { repeats, damage } = precedents;
  const shown = { change, changeDigest: change && digest(change), mayBeLost: damage ? true : undefined };
  const none = { team: undefined, askedBy: undefined, workerAddress: proposal.tool.workerAddress };
  const shared = {
    ...(proposal.sharing ?? none),
    needsSecondPerson: judgement.needsSecondPerson || undefined,
  };
  const limits =
    line && commandHosts.length > 0 ? grantForHosts(line.source, commandHosts, lacksAuthority) : grantOnly;
  return {
    kind: "hold",
    grounds: {
      reasons,
      repeats,
      grantable,
      grantOnly: subcommands ? { subcommands } : limits,
      ...shown,
      ...shared,
    },
  };
}

/** A nearby service is granted only to one line, and so is a host if the line itself needs a grant. */
function grantForHosts(line: string, hosts: string[], isLineHeld: boolean): GrantLimits {
  return isLineHeld || hosts.some(isNearby) ? { line, hosts } : { hosts, servesCommands: true };
}

/** A rule that allows a line does not give it the network, unless it would let the line run unconfined. */
function unnamedByCommand(
  grants: Grants,
  policy: Policy,
  { tool, args, caller, assessment }: Proposal,
): string[] {
  const { hosts = [], source = "" } = assessment.commandLine ?? {};
  if (hosts.length === 0) return [];
  const unconfining = policy.rules.filter(({ access }) => access === "full");
  if (judge(unconfining, tool, args, assessment).allow) return [];
  const allowed = [...policy.hosts, ...grants.hostsForCommand(tool, source, caller.run.chat)];
  return hosts.filter((host) => !allowed.some((pattern) => letsCommandReach(pattern, host)));
}

function deny({ denial, isMissing }: Denial): Refused {
  return { kind: "refuse", result: { ...notRun("DENY", denial), ...(isMissing && { isOutage: true }) } };
}

function refuse(verdict: Verdict, why: string): Refused {
  return { kind: "refuse", result: notRun(verdict, why) };
}

/**
 * The hosts in a worker's call that are not `allowed`, and that the user did not type themselves.
 * Even a read of an address sends whatever is in that address.
 */
function unnamedHosts({ tool, args, caller }: Proposal, allowed: () => string[]): string[] {
  if (!tool.worker || tool.isClosedWorld || hasTrait(caller, "isCheck")) return [];
  const addresses = stringsIn(args)
    .map(toAddress)
    .filter((address) => address !== undefined);
  if (addresses.length === 0) return [];
  const patterns = allowed();
  const typed = new Set((caller.typedByUser?.() ?? []).flatMap(addressesIn));
  const unnamed = addresses.filter(
    (address) => !typed.has(address.href) && !patterns.some((pattern) => isOnHost(address, pattern)),
  );
  return [...new Set(unnamed.map(({ host }) => host))];
}

/** As a browser reads it, which forgives capitals, backslashes and stray white space. */
function toAddress(text: string): URL | undefined {
  const address = text.includes(":") && URL.canParse(text) ? new URL(text) : undefined;
  return address && /^https?:$/.test(address.protocol) ? address : undefined;
}

/** With and without the punctuation of the sentence around it, and `example.com/page` under either scheme. */
function addressesIn(text: string): string[] {
  const words = text.split(/[\s"<>`]+|\]\(/).filter((word) => word.length < 8_192 && /[.:]/.test(word));
  const forms = words.flatMap((word) => [text, word, word.replace(/^[(['*]+|[)\]'*.,;:!?]{1,5}$/g, "")]);
  return [...new Set(forms)].flatMap((form) =>
    (form.includes("://") ? [form] : [`http://${form}`, `https://${form}`]).flatMap(
      (each) => toAddress(each)?.href ?? [],
    ),
  );
}

function isOnHost({ hostname, port, protocol }: URL, pattern: string): boolean {
  return (
    !hostname.includes("*") &&
    coversHost(pattern, `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`)
  );
}
