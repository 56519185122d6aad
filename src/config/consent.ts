import { relative } from "node:path";
import { spellOutUnseen } from "../core/approval";
import { describeBudget } from "../core/budget";
import { isPermission, type Acceptance, type AcceptanceItem } from "../core/policy";
import { showJson } from "../core/text";
import { digest } from "../system/ids";
import { ofKind, type Clause, type ClauseOf } from "./clauses";
import type { ConfigLimits } from "./schema";

interface ClauseSets {
  root: string;
  /** What the workspace's files say now. */
  current: Clause[];
  /** What they said when the user last accepted them. */
  accepted: Clause[];
  /** The user's own configuration, which needs no acceptance. */
  own: Clause[];
  ownLimits: ConfigLimits;
}

interface Consent {
  inForce: Clause[];
  /** Workers whose definition waits for the user. They do not run on an older one meanwhile. */
  waiting: Set<string>;
  /** Set while the workspace's `ledger`, or its removal, waits. No other ledger stands in meanwhile. */
  waitingLedger?: AcceptanceItem["change"];
  acceptance: Acceptance;
  /** What accepting remembers. It leaves out clauses that are harmless today and so were never shown. */
  acceptable: Clause[];
}

/** A new restriction applies at once. A new worker, a new permission or a lifted restriction must be accepted. */
export function workOutConsent(sets: ClauseSets, isTrusted: boolean): Consent {
  const { root, current, accepted, own } = sets;
  const acceptedMeanings = new Set(accepted.map(meaningKey));
  const acceptedSlots = new Map(accepted.map((clause) => [identityKey(clause), clause]));
  const currentSlots = new Set(current.map(identityKey));
  const currentRestrictions = new Set(current.flatMap(restrictionsIn).map(meaningKey));
  const launched = new Set(ofKind([...own, ...current], "launch").map(({ worker }) => worker));
  const inForce: Clause[] = [];
  const waiting = new Set<string>();
  const items: AcceptanceItem[] = [];
  let waitingLedger: Consent["waitingLedger"];

  for (const clause of current) {
    if (!loosens(clause, sets)) {
      inForce.push(clause);
      continue;
    }
    const isAccepted = acceptedMeanings.has(meaningKey(clause));
    const before = isAccepted ? undefined : acceptedSlots.get(identityKey(clause));
    const change = isAccepted ? "unchanged" : before ? "changed" : "new";
    items.push({
      title: title(clause, root, before),
      detail: detail(clause),
      change,
      before: before && detail(before),
    });
    inForce.push(...(isAccepted && isTrusted ? [clause] : restrictionsIn(clause)));
    if (clause.kind === "launch" && !(isAccepted && isTrusted)) waiting.add(clause.worker);
    if (clause.kind === "ledger" && !(isAccepted && isTrusted)) waitingLedger = change;
  }

  for (const clause of accepted) {
    const lifted = restrictionsIn(clause).filter((each) => !currentRestrictions.has(meaningKey(each)));
    // Without this definition, another of the same name would quietly take its place and its rules.
    const uncovers =
      clause.kind === "launch" && !currentSlots.has(identityKey(clause)) && launched.has(clause.worker);
    const leavesTeam = clause.kind === "ledger" && !currentSlots.has(identityKey(clause));
    if (lifted.length === 0 && !uncovers && !leavesTeam) continue;
    if (leavesTeam) waitingLedger = "removed";
    items.push({ title: removalTitle(clause, own), detail: detail(clause), change: "removed" });
    inForce.push(...lifted);
    if (uncovers) waiting.add(clause.worker);
  }
  const acceptable = current
    .filter((clause) => loosens(clause, sets) || restrictionsIn(clause).length > 0)
    .map((clause) => (clause.kind === "ledger" ? { ...clause, url: undefined } : clause));
  // The items do not show all of a ledger's address.
  const shown = [...items, ...ofKind(current, "ledger").map(meaningKey)];
  return { inForce, waiting, waitingLedger, acceptable, acceptance: { digest: digest(shown), items } };
}

function loosens(clause: Clause, { own, ownLimits }: ClauseSets): boolean {
  if (clause.kind === "options") {
    // For a worker that the workspace defines, accepting its launch is the decision.
    const isUsers = ofKind(own, "launch").some(({ worker }) => worker === clause.worker);
    return isUsers && (clause.value.description ?? clause.value.timeoutSeconds) !== undefined;
  }
  if (clause.kind === "rule") return isPermission(clause.value.then) || clause.value.repeatable === true;
  if (clause.kind === "effect") return clause.value !== "irreversible";
  if (clause.kind === "limit") return clause.value > ownLimits[clause.name];
  if (clause.kind === "files") return clause.list === "notSecret" || clause.list === "readable";
  return clause.kind !== "ask-for-commands";
}

/** The limit of a rule whose permission is not in force. It still binds grants, `--approve` and other rules. */
export function isBareBudget({ value }: ClauseOf<"rule">): boolean {
  return value.budget !== undefined && value.then === "ask";
}

/** The part of a clause that only restricts, and so applies without being accepted. */
function restrictionsIn(clause: Clause): Clause[] {
  if (clause.kind === "guard") {
    const reason = `the guard ${clause.name} is new, changed or removed, and waits to be accepted.`;
    return [
      { kind: "rule", value: { tool: clause.value.guards ?? "*", then: "ask", reason }, place: clause.place },
    ];
  }
  if (clause.kind === "options")
    return clause.value.exclusive ? [{ ...clause, value: { exclusive: true } }] : [];
  if (clause.kind === "ask-for-commands") return [clause];
  if (clause.kind === "rule" && clause.value.budget)
    return [{ ...clause, value: { ...clause.value, then: "ask", repeatable: undefined } }];
  if (clause.kind === "effect" && clause.value === "irreversible") return [clause];
  if (clause.kind === "files") return clause.list === "secret" || clause.list === "protected" ? [clause] : [];
  if (clause.kind !== "rule" || isPermission(clause.value.then)) return [];
  return [{ ...clause, value: { ...clause.value, repeatable: undefined } }];
}

/** Equal for clauses that do the same, wherever in their file they stand. */
function meaningKey(clause: Clause): string {
  const value = clause.kind === "rule" ? { ...clause.value, reason: undefined } : clause.value;
  return digest([identityKey(clause), value]);
}

/** Equal for a clause and an edited form of it. */
function identityKey(clause: Clause): string {
  if (clause.kind === "files" || clause.kind === "host")
    return digest({ ...clause, place: clause.place.file });
  const value =
    clause.kind === "rule" ? [clause.value.tool, clause.value.then, clause.value.command] : undefined;
  return digest({ ...clause, value, texts: undefined, url: undefined, place: clause.place.file });
}

function title(clause: Clause, root: string, before?: Clause): string {
  const from = `(${relative(root, clause.place.file)}:${clause.place.line})`;
  switch (clause.kind) {
    case "launch":
      return `${clause.value.url ? "Connect to" : "Start"} worker "${clause.worker}" ${from}`;
    case "effect":
      return `Run "${clause.glob}" of worker "${clause.worker}" without asking ${from}`;
    case "rule":
      if (clause.value.then === "read")
        return `Run ${clause.value.when ? "some" : "all"} calls of "${clause.value.tool}" as reads, unasked and unrecorded ${from}`;
      if (clause.value.budget)
        return `Allow "${clause.value.tool}", up to ${describeBudget(clause.value.budget)} ${from}`;
      return `${clause.value.then === "allow" ? "Allow" : "Let repeat"} "${clause.value.tool}" ${from}`;
    case "ledger":
      return before
        ? `Change the team's ledger ${from}. If it is another database or project, teammates' writes in the old one no longer count`
        : `Share workers' writes, their results and held calls through a team's ledger, whose members can approve your calls ${from}`;
    case "options":
      return `Change the settings of your own worker "${clause.worker}" ${from}`;
    case "guard":
      return `Run the guard "${clause.name}" by itself before calls ${from}`;
    case "files":
      return clause.list === "readable"
        ? `Let the model read "${clause.value}", outside the workspace, without asking ${from}`
        : `Treat "${clause.value}" as no secret ${from}`;
    case "price":
      return `Count the cost of "${clause.glob}" at this price ${from}`;
    case "host":
      return `Let workers' reads reach ${clause.value} without asking ${from}`;
    default:
      return `Raise a limit ${from}`;
  }
}

function removalTitle(clause: Clause, own: Clause[]): string {
  if (clause.kind === "ledger") {
    const instead =
      ofKind(own, "ledger").length > 0 ? "the one in your own configuration" : "this machine's files";
    return `Leave the team's ledger for ${instead}. Teammates' writes no longer count, so a keyed write may be sent again`;
  }
  if (clause.kind === "rule" && clause.value.secondPerson)
    return `Drop a rule that needs a second person to approve "${clause.value.tool}"`;
  if (clause.kind === "guard") return `Stop guarding "${clause.value.guards ?? "*"}" with "${clause.name}"`;
  if (clause.kind === "rule" && clause.value.budget)
    return `Drop the budget of ${describeBudget(clause.value.budget)} on "${clause.value.tool}"`;
  if (clause.kind === "rule") return `Drop a rule on "${clause.value.tool}"`;
  if (clause.kind === "files") return `Stop treating "${clause.value}" as ${clause.list}`;
  if (clause.kind === "launch")
    return `Use the remaining definition of worker "${clause.worker}" instead of this one`;
  if (clause.kind === "options") return `Let the reads of worker "${clause.worker}" overlap`;
  if (clause.kind === "ask-for-commands") return "Run commands that Undo covers without asking";
  return "Stop counting these tools as irreversible";
}

function detail(clause: Clause): string {
  if (clause.kind === "guard" && clause.texts && Object.keys(clause.texts).length > 0) {
    const files = Object.entries(clause.texts).map(
      ([file, text]) => `// ${showJson(file).slice(1, -1)}\n${text.trimEnd()}`,
    );
    return spellOutUnseen(files.join("\n\n"));
  }
  if (clause.kind === "effect") return showJson({ [clause.worker]: { [clause.glob]: clause.value } });
  if (clause.kind === "files") return showJson({ files: { [clause.list]: [clause.value] } });
  if (clause.kind === "price") return showJson({ prices: { [clause.glob]: clause.value } });
  if (clause.kind === "ask-for-commands") return showJson({ askForCommands: true });
  if (clause.kind === "ledger") return showJson({ ledger: { ...clause.value, digest: undefined } }, 2);
  if (clause.kind === "host") return showJson({ hosts: [clause.value] });
  return showJson(clause.kind === "limit" ? { [clause.name]: clause.value } : clause.value, 2);
}
