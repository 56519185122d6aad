import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Repeat } from "../core/approval";
import { hasTrait, type Caller, type EarlierRun, type Lookahead, type Run } from "../core/call";
import { isLedByModel } from "../core/view";
import { digest } from "../system/ids";
import { withLock } from "../system/lock";
import { wasSent, type Entry } from "./entries";
import { fingerprint, Ledger } from "./ledger";
import { originOf, type Proposal } from "./proposal";

const twinsShown = 5;
/** How long a served agent's writes count as repeats on its other connections. */
export const agentRemembersMs = 60 * 60 * 1000;

/** What the ledger says of a write. The first field that is set decides. */
export interface Precedents {
  /** The very same call is being sent now, perhaps by another window. */
  inFlight?: Entry;
  /** Its key was used for another call. */
  keyClash?: Entry;
  /** It has run already, and is given that result again. */
  duplicate?: Entry;
  /** Sends that this call may repeat. A person must see them, whatever the rules allow. */
  repeats: Repeat[];
  /** Why a record of its key may have been lost. A person must see this too. */
  damage?: string;
}

/** The one place that says what counts as a repeat. */
export class Repeats {
  readonly #ledger: Ledger;
  readonly #others: OtherWorkspaces;
  readonly #givenAgain = new WeakSet<Entry>();
  /** For each running script, by fingerprint, the writes of its earlier runs that it has not yet met again. */
  readonly #toCarryOver = new WeakMap<Lookahead, Map<string, Set<Entry>>>();
  /** The sends that each call has been held for. They count for as long as it waits. */
  readonly #heldFor = new WeakMap<Proposal, { print: string; entries: Entry[] }>();

  constructor(ledger: Ledger, others: OtherWorkspaces) {
    this.#ledger = ledger;
    this.#others = others;
  }

  /** Where `mayRepeat`, only an explicit key counts. */
  find(proposal: Proposal, mayRepeat: boolean): Precedents {
    const { tool, args, caller, assessment } = proposal;
    // An earlier result of a query may be stale, so none is given, whatever its key.
    const key = assessment.query && assessment.repeatable ? undefined : proposal.key;
    const ledger = this.#ledger;
    // Only once, or an outcome could arrive between two checks and escape both.
    if (!proposal.isRead || key !== undefined) ledger.refresh();
    const made =
      this.#madeByEarlierRun(proposal) ?? (assessment.query ? undefined : this.#unheard(proposal, mayRepeat));
    if (made) return { duplicate: made, repeats: [] };
    if (mayRepeat && key === undefined) return { repeats: [] };
    const print = fingerprint(tool.name, args);
    const isSame = (entry: Entry): boolean => entry.fingerprint === print && wasSent(entry);
    const keyed = key === undefined ? [] : ledger.sentWithKey(key).filter(wasSent);
    const inFlight = ledger.running().find((entry) => keyed.includes(entry) || (!mayRepeat && isSame(entry)));
    if (inFlight) return { inFlight, repeats: [] };
    // What was done on staging is no result for production, so a person is asked.
    const isOfAnother = (entry: Entry): boolean => ledger.team.isOfAnother(entry);
    const standing = keyed.filter(isStanding);
    const done = standing.find((entry) => !isOfAnother(entry)) ?? standing.find((entry) => !isSame(entry));
    if (done) return { [isSame(done) ? "duplicate" : "keyClash"]: done, repeats: [] };

    const twins = mayRepeat ? [] : this.#ofAsker(caller.run, print).filter(isSame);
    const last = twins.at(-1);
    if (last && !assessment.query && this.#isSlip(proposal, last)) return { duplicate: last, repeats: [] };

    if (key !== undefined) this.#others.refresh();
    // Never a duplicate: the other folder's worker of that name may reach another system.
    // What a team knows of the same write is newer than that folder's copy.
    const isNew = (entry: Entry): boolean => isSame(entry) && !ledger.get(entry.id)?.inTeam;
    const elsewhere = key === undefined ? [] : this.#others.sentWithKey(key).filter(isNew);
    const unkeyed = mayRepeat ? [] : this.#sentWithoutKey(proposal, print, twins);
    return {
      inFlight: elsewhere.find(({ outcome }) => outcome === "running"),
      repeats: [...new Set([...keyed, ...elsewhere, ...unkeyed])].map((entry) => ({
        ...toRepeat(entry, print),
        ...(isOfAnother(entry) && { isOfAnotherTeam: true }),
      })),
      damage: key === undefined ? undefined : this.#damageTo(key, print),
    };
  }

  /** A model gets a result again only once. If it insists it may mean it, so then the user is asked. */
  noteGivenAgain(entry: Entry, { script }: Caller): void {
    if (entry.isUnheard) this.#ledger.noteHeard(entry);
    if (!script) this.#givenAgain.add(entry);
    else this.#toCarryOver.get(script)?.get(entry.fingerprint)?.delete(entry);
  }

  /** The chat's writes, or at least those of one call. A served agent's go on through a reconnection, which begins a new chat. */
  #ofAsker(run: Run, print?: string): readonly Entry[] {
    if (run.view.agent === undefined) return this.#ledger.ofChat(run.chat, print);
    const since = Date.now() - agentRemembersMs;
    return this.#ledger.ofAgent(originOf(run)).filter(({ chat, at }) => chat === run.chat || at > since);
  }

  /** The write that a served agent asked for and never heard back from, when it asks for that again. */
  #unheard(
    { tool, args, key, isRead, approval, caller: { run } }: Proposal,
    mayRepeat: boolean,
  ): Entry | undefined {
    if (run.view.agent === undefined || isRead || approval) return undefined;
    const print = fingerprint(tool.name, args);
    const last = this.#ledger
      .ofAgent(originOf(run))
      .findLast((entry) => entry.fingerprint === print && wasSent(entry));
    if (!last?.isUnheard || last.key !== key || last.outcome === "unknown" || last.settledAt || last.undone)
      return undefined;
    // Where repeats are normal, "on" after "off" is a new write.
    return !mayRepeat || this.#isLastInLane(last) ? last : undefined;
  }

  /** A script that was left waiting and is run anew carries on: each of its earlier writes answers one call. */
  #madeByEarlierRun({ tool, args, isRead, caller: { run, script } }: Proposal): Entry | undefined {
    if (!script?.earlier || isRead) return undefined;
    const writes = this.#toCarryOver.get(script) ?? this.#writesOf(script.earlier, run, script.call);
    this.#toCarryOver.set(script, writes);
    for (const entry of writes.get(fingerprint(tool.name, args)) ?? []) if (isStanding(entry)) return entry;
    return undefined;
  }

  /** However old they are: a question may wait for days, and its script is given the same clock all that time. */
  #writesOf({ print, since }: EarlierRun, run: Run, call: string): Map<string, Set<Entry>> {
    const origin = originOf(run);
    const { team } = this.#ledger;
    const writes = new Map<string, Set<Entry>>();
    for (const entry of this.#ledger.ofScript(print, since)) {
      const isEarlier = entry.at >= since && (entry.run !== run.id || outermostCall(entry) !== call);
      if (isEarlier && entry.origin === origin && team.isOwn(entry) && !team.isOfAnother(entry))
        writes.set(entry.fingerprint, (writes.get(entry.fingerprint) ?? new Set<Entry>()).add(entry));
    }
    return writes;
  }

  #sentWithoutKey(proposal: Proposal, print: string, twins: Entry[]): Entry[] {
    const earlier = this.#heldFor.get(proposal);
    const found = [
      ...twins.slice(-twinsShown),
      ...this.#ledger.sentByUnfinishedScripts(print).slice(-twinsShown),
      ...(proposal.tool.worker ? this.#inDoubt(proposal) : []),
      ...(earlier?.print === print ? earlier.entries : []),
    ];
    const entries = [...new Set(found)].filter(wasSent);
    this.#heldFor.set(proposal, { print, entries });
    return entries;
  }

  /** A retry is often reworded, so these count whatever their arguments. */
  #inDoubt({ tool, caller: { run, script } }: Proposal): Entry[] {
    const unknown = this.#ledger.unsettled().filter((entry) => entry.tool === tool.name);
    if (!isLedByModel(run.view)) return unknown;

    // Settled writes count too: a model that was told "unknown" may retry before it reads the settlement.
    const ofChat = this.#ofAsker(run).filter((entry) => entry.tool === tool.name);
    const isHeeded = (settled: Entry): boolean =>
      outermostCall(settled) === script?.call ||
      ofChat.some(
        (later) =>
          later.at >= settled.settledAt! &&
          later.authority.by === "person" &&
          outermostCall(later) !== outermostCall(settled),
      );
    const settled = [...ofChat, ...this.#ledger.doubtsOf(run.chat)].filter(
      (entry) => entry.tool === tool.name && entry.settledAt,
    );
    return [...unknown, ...settled.filter((entry) => !isHeeded(entry))];
  }

  #damageTo(key: string, print: string): string | undefined {
    if (this.#ledger.hasTraceOf(key, print))
      return "A damaged line of the ledger names this write, so it may have run already.";
    if (this.#ledger.damage(this.#others.damage()).length === 0) return undefined;
    return (
      "Part of a ledger is damaged, and may have recorded this key, so this write may have run already. " +
      'Once you have checked, acknowledge that in the Ledger view or with "holdfast ledger acknowledge".'
    );
  }

  #isSlip({ caller, approval, marks, wasAsked }: Proposal, twin: Entry): boolean {
    if (!hasTrait(caller, "makesSlips") || approval || marks.args || twin.run !== caller.run.id) return false;
    if (wasAsked || !isStanding(twin) || this.#givenAgain.has(twin)) return false;
    return this.#isLastInLane(twin);
  }

  #isLastInLane(sent: Entry): boolean {
    return (
      sent ===
      this.#ledger.entries({ since: sent.at }).findLast((entry) => entry.lane === sent.lane && wasSent(entry))
    );
  }
}

/** Its result is still true, so it can be given again. */
function isStanding({ outcome, undone }: Entry): boolean {
  return outcome === "done" && !undone;
}

/** A script's calls are numbered below its own id. */
function outermostCall({ call }: Entry): string {
  return call.replace(/\..*/s, "");
}

function toRepeat(entry: Entry & { workspace?: string }, print: string): Repeat {
  const { id, at, run, args, outcome, settledAt, undone, workspace } = entry;
  return {
    id,
    at,
    run,
    args,
    outcome,
    settledAt,
    undone,
    sameArgs: entry.fingerprint === print,
    ...(workspace && { workspace }),
  };
}

export function warnOf({ repeats, damage }: Precedents): string[] {
  return [...new Set(repeats.map(warning)), ...(damage ? [damage] : [])];
}

function warning({ sameArgs, outcome, settledAt, undone, workspace, isOfAnotherTeam }: Repeat): string {
  if (undone && !workspace) {
    const fate = undone === "wholly" ? "was undone" : "is partly undone";
    return sameArgs
      ? `This exact call has already run, and ${fate}. Approving sends it again.`
      : `A related call has already run, and ${fate}.`;
  }
  const doubt = outcome === "failed" ? "failed, but its write may have landed" : "its outcome is unknown";
  if (workspace) {
    const fate = outcome === "done" ? "" : `, and ${doubt}`;
    return `This exact call was sent with this key from another folder, "${workspace}"${fate}. If both reach the same system, approving does it twice.`;
  }
  if (!sameArgs && settledAt)
    return "You have confirmed that a similar call did take effect. If this is its retry, approving does it twice.";
  if (!sameArgs) return `A similar call was sent before and ${doubt}. This may be the same write, reworded.`;
  if (outcome === "done" && isOfAnotherTeam)
    return "This exact call has run under another project or database of the team's ledger. If both reach the same system, approving does it twice.";
  if (outcome === "done") return "This exact call has already run. Approving sends it again.";
  return `This exact call was sent before and ${doubt}.`;
}

interface EntryElsewhere extends Entry {
  /** The name of the other workspace's folder. */
  workspace: string;
}

/** The keyed writes of the home's other workspaces. A worktree or a renamed folder is one of those. */
export class OtherWorkspaces {
  readonly #own: string;
  readonly #ledgers = new Map<string, Ledger>();

  /** Takes this workspace's state folder, and reads nothing until `refresh`. */
  constructor(folder: string) {
    this.#own = folder;
  }

  refresh(): void {
    const folders = this.#folders();
    for (const folder of this.#ledgers.keys()) if (!folders.includes(folder)) this.#ledgers.delete(folder);
    for (const folder of folders) {
      const ledger = this.#ledgers.get(folder) ?? new Ledger(folder, { onlyKeyed: true });
      this.#ledgers.set(folder, ledger);
      ledger.refresh();
      ledger.close();
    }
  }

  sentWithKey(key: string): EntryElsewhere[] {
    return [...this.#ledgers].flatMap(([folder, ledger]) => {
      const workspace = basename(folder).replace(/-\w+$/, "");
      return ledger.sentWithKey(key).map((entry) => ({ ...entry, workspace }));
    });
  }

  damage(): string[] {
    return [...this.#ledgers.values()].flatMap((ledger) => ledger.damage());
  }

  /** Keeps two workspaces from each finding that the other has not sent this key. */
  locked<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    return withLock(join(this.#own, "..", "..", "locks"), `key-${digest(key)}`, work);
  }

  #folders(): string[] {
    const parent = dirname(this.#own);
    const entries = existsSync(parent) ? readdirSync(parent, { withFileTypes: true }) : [];
    return entries
      .filter((entry) => entry.isDirectory())
      .map(({ name }) => join(parent, name))
      .filter((folder) => folder !== this.#own);
  }
}
