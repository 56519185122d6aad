import { createInterface } from "node:readline/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { structuredPatch } from "diff";
import type { Chat, Holds, Workspace } from "../app/workspace";
import {
  describeGrant,
  describeSqlGrants,
  mayRepeat,
  offersOnlyReads,
  onlyReadsWarning,
  scriptEnders,
  spellOutUnseen,
  unreached,
  type Decision,
  type Hold,
  type Marks,
} from "../core/approval";
import { parseArgs } from "../core/json";
import { addressesOf } from "../core/team-wording";
import { count, errorMessage, oneLine, showJson } from "../core/text";
import type { Args, FileChange } from "../core/tool";
import { hasTerminal, indent, keyboard, prompt, report, withoutProgress } from "./output";

/** The holds of one reply arrive within this time of each other. */
const gatherMs = 50;
const unclear = "That is not one of the choices.";

const pollMs = 100;

/** Deals with a run's holds as `--on-hold` says. By default it asks on a terminal, and declines without one. Returns the function that ends this. */
export function answerHolds(workspace: Workspace, chat: Chat, onHold: string | undefined): () => void {
  const { holds } = workspace;
  let isAnswering = false;
  const told = new Set<string>();
  const tellOnce = (waiting: Hold[], say: (news: Hold[]) => string): void => {
    const news = waiting.filter(({ id }) => !told.has(id) && told.add(id));
    if (news.length > 0) report(say(news));
  };
  const deal = (): void => {
    // Each answer that is given below calls this again.
    const pending = isAnswering ? [] : holds.pending();
    if (pending.length === 0) return;
    if (onHold === "park") {
      if (workspace.isAtRest(pending[0]!.run)) chat.park();
    } else if (onHold === "wait") {
      tellOnce(pending, (news) => `${count(news.length, "call")} held. ${whereToAnswer(holds, news)}`);
    } else if (onHold === "decline" || !hasTerminal()) {
      isAnswering = true;
      try {
        for (const { id } of pending) holds.answer(id, { kind: "nobody-to-ask" });
      } finally {
        isAnswering = false;
      }
    } else if (pending.every((hold) => awaitsAnother(holds, hold))) {
      tellOnce(pending, (news) =>
        [
          ...describeRows(
            news,
            news.map(({ id }) => holds.marksOf(id)!),
          ),
          `${whereToAnswer(holds, news)} Waiting for that. Ctrl-C stops the run.`,
        ].join("\n"),
      );
    } else {
      isAnswering = true;
      void askOnTerminal(
        holds,
        () => holds.pending().filter((hold) => !awaitsAnother(holds, hold)),
        () => chat.stop(),
      ).finally(() => (isAnswering = false));
    }
  };
  // This also keeps the process alive while it waits for an answer from elsewhere.
  const timer = setInterval(deal, pollMs);
  const stopListening = onHold === "park" || onHold === "wait" ? undefined : holds.changed.on(deal);
  return () => {
    clearInterval(timer);
    stopListening?.();
  };
}

export function whereToAnswer(approvals: Holds, holds: Hold[]): string {
  const where = 'in the editor, or with "holdfast review".';
  const others = holds.filter((hold) => awaitsAnother(approvals, hold)).length;
  const answer = holds.some(({ askedBy }) => askedBy !== undefined)
    ? "Any member of the team can answer"
    : "Answer";
  if (others === 0) return `${answer} ${where}`;
  return others === holds.length
    ? `A second person must approve, ${where}`
    : `${answer} ${where} A second person must approve ${others} of them.`;
}

/** Whether this login asked, and so may only decline. */
export function awaitsAnother(approvals: Holds, { id }: Hold): boolean {
  return approvals.whyNotApprove(id) !== undefined;
}

/**
 * Asks until `next` gives no more. `stop` is called on Ctrl-C and Ctrl-D. With `passOver`, a team's holds may be
 * left unanswered. Gives what became of the last answer, if one was typed.
 */
export async function askOnTerminal(
  approvals: Holds,
  next: () => Hold[],
  stop: () => void,
  passOver?: (holds: Hold[]) => void,
): Promise<"stored" | "lost" | undefined> {
  let fate: "stored" | "lost" | undefined;
  while (next().length > 0) {
    const outdated = new AbortController();
    // Clearing the line redraws the prompt, which must not show before its question.
    const terminal = createInterface({ input: keyboard(), output: process.stderr, prompt: "" });
    const leave = (): void => {
      stop();
      outdated.abort();
    };
    terminal.on("SIGINT", leave).on("close", leave);
    // Whatever was typed ahead is read and dropped meanwhile, so it cannot answer a question nobody has seen.
    await sleep(gatherMs);
    terminal.write(null, { ctrl: true, name: "u" });
    const holds = next();
    const marks = holds.map(({ id }) => approvals.marksOf(id)!);
    // What is on the screen is printed anew once somebody else has answered or marked any of it.
    const watch = setInterval(() => {
      const open = new Set(next().map(({ id }) => id));
      const isSame = ({ id }: Hold, at: number): boolean =>
        open.has(id) &&
        isDeepStrictEqual(choiceIn(approvals.marksOf(id)!, holds), choiceIn(marks[at]!, holds));
      if (!holds.every(isSame)) outdated.abort();
    }, pollMs);
    const readLine = (): Promise<string> => terminal.question("> ", { signal: outdated.signal });
    const asking: PromptOptions = {
      whyNotApprove: holds.flatMap(({ id }) => approvals.whyNotApprove(id) ?? [])[0],
      passOver: holds.some(({ askedBy }) => askedBy !== undefined) ? passOver : undefined,
    };
    let isAnswered = false;
    await withoutProgress(async () => {
      try {
        if (holds.length === 0 || outdated.signal.aborted) return;
        prompt(describe(holds, marks, asking));
        const line = await readLine();
        if (asking.passOver && /^s(kip)?$/i.test(line.trim())) return asking.passOver(holds);
        const typed = interpret(line, holds, marks);
        if (asking.whyNotApprove && typed.decision.kind === "approve") return prompt(asking.whyNotApprove);
        isAnswered = await answer(approvals, holds, marks, typed, readLine);
      } catch (error) {
        if (!outdated.signal.aborted) prompt(errorMessage(error));
      } finally {
        clearInterval(watch);
        terminal.off("close", leave).close();
      }
    });
    if (!isAnswered) continue;
    try {
      await approvals.delivered();
      fate = "stored";
    } catch (error) {
      report(errorMessage(error));
      fate = "lost";
    }
  }
  return fate;
}

interface PromptOptions {
  whyNotApprove?: string;
  passOver?: (holds: Hold[]) => void;
}

/** What a person has made of a call in the editor. */
interface Choice {
  isUnticked: boolean;
  args?: Args;
}

/** A row that merely started unticked is asked about as usual, and so is a call that is asked about alone. */
function choiceIn({ isTicked, isTouched, args }: Marks, shown: Hold[]): Choice {
  return { isUnticked: isTouched && !isTicked && shown.length > 1, args };
}

function describeRows(holds: Hold[], marks: Marks[]): string[] {
  const rows = holds.map((hold, index) =>
    describeRow(hold, choiceIn(marks[index]!, holds), index, holds[index - 1]),
  );
  const cutShort = holds.find(({ planned }) => planned?.cutShort)?.planned?.cutShort;
  if (cutShort) rows.push(`More may follow: ${oneLine(cutShort, 500)}`);
  const stopping = scriptEnders(holds);
  if (stopping.length > 0) {
    const which = stopping.length === holds.length - 1 ? "any write" : numbered(stopping, holds);
    rows.push(`Declining ${which} ends the script, and the writes after that are not made.`);
  }
  for (const { worker, address } of addressesOf(holds))
    rows.push(`The asker's worker ${showJson(worker)} is ${showJson(address)}`);
  return [`\n${count(holds.length, "call")} held:`, ...rows];
}

function describe(holds: Hold[], marks: Marks[], { whyNotApprove, passOver }: PromptOptions): string {
  const choices = whyNotApprove ? ["n [REASON]: decline"] : listChoices(holds, marks);
  if (passOver) choices.push("s: skip, and leave waiting");
  return [...describeRows(holds, marks), whyNotApprove ?? [], choices.join(" | ")].flat().join("\n");
}

function listChoices(holds: Hold[], marks: Marks[]): string[] {
  const choices = ["y: approve", "n [REASON]: decline"];
  if (holds.length > 1) choices.push("x NUMBERS: approve all but these");
  else if (!holds[0]!.planned && holds[0]!.remoteHost === undefined)
    choices.push("e JSON: approve with other arguments");
  if (holds.every(({ grantable }) => grantable))
    choices.push(`a: approve, and in this workspace always allow ${describeGrants(holds)}`);
  const queries = queriesAmong(holds, marks);
  if (queries.length > 0) {
    const approves = holds.length > 1 ? `approve only ${numbered(queries, holds)}` : "approve";
    choices.push(
      `r: Always run read-only SQL: ${approves}, and in this workspace always allow ${describeSqlGrants(queries)}`,
    );
  }
  if (offersOnlyReads(holds) && !marks[0]!.args) choices.push("o: This tool only reads");
  return choices;
}

function queriesAmong(holds: Hold[], marks: Marks[]): Hold[] {
  return holds.filter((hold, at) => {
    const { isUnticked, args } = choiceIn(marks[at]!, holds);
    return hold.readOffers?.sql && !isUnticked && !args;
  });
}

/** Reasons that the row above has too are not said again. */
function describeRow(
  { tool, args, reasons, repeats, description, change }: Hold,
  { isUnticked, args: edited }: Choice,
  index: number,
  above: Hold | undefined,
): string {
  const why =
    String(reasons) === String(above?.reasons) && repeats.length === 0
      ? []
      : reasons.map((reason) => oneLine(reason, 1_000));
  const earlier = repeats.map(
    (sent) =>
      `Sent ${new Date(sent.at).toISOString()}, ${sent.settledAt ? "settled as " : ""}${sent.outcome}, as ${sent.id}: ${oneLine(showJson(sent.args), 200)}`,
  );
  const diff = change && !edited ? [showChange(change)] : [];
  const chosen = [
    ...(description && !edited ? [oneLine(description, 1_000)] : []),
    ...(edited ? [`Edited elsewhere. It was: ${showJson(args)}`] : []),
    ...(isUnticked ? ["Unticked elsewhere, so it will be declined."] : []),
  ];
  return [
    `${String(index + 1).padStart(3)}. ${tool} ${showJson(edited ?? args)}`,
    ...[...chosen, ...why, ...earlier, ...diff].map((text) => indent(text, "     ")),
  ].join("\n");
}

function showChange({ path, before = "", after }: FileChange): string {
  const patch = structuredPatch(path, path, before, after, "", "", { timeout: 2_000 });
  const lines = patch?.hunks.flatMap((hunk) => [
    `@@ line ${hunk.oldStart}`,
    ...hunk.lines.map(spellOutUnseen),
  ]);
  return [showJson(path), ...(lines ?? ["(Too many changes to show as a diff.)"])].join("\n");
}

function describeGrants(holds: Hold[]): string {
  const granted = holds.map(({ tool, grantOnly }) => describeGrant({ tool, ...grantOnly }));
  return [...new Set(granted)].join("; and ");
}

function numbered(some: Hold[], holds: Hold[]): string {
  const chosen = new Set(some);
  return holds.flatMap((hold, index) => (chosen.has(hold) ? index + 1 : [])).join(", ");
}

/** Answers the printed holds and no others, or gives false. Throws when a line is no clear answer, and they are asked about again. */
async function answer(
  approvals: Holds,
  holds: Hold[],
  marks: Marks[],
  { decision, ticked, args, reason }: TypedAnswer,
  readLine: () => Promise<string>,
): Promise<boolean> {
  const reads = decision.kind === "approve" ? decision.grant?.reads : undefined;
  if (reads === "all") {
    prompt(`${onlyReadsWarning(holds[0]!.tool)}\ny: it only reads | n: go back`);
    if (!/^y(es)?$/i.test((await readLine()).trim())) return false;
  }
  // The rest of the review is asked about again.
  const answered = reads ? [...ticked] : holds;
  for (const [at, hold] of holds.entries()) if (choiceIn(marks[at]!, holds).isUnticked) ticked.delete(hold);
  const isTicked = (hold: Hold): boolean => ticked.has(hold);
  const skipped = unreached(answered, isTicked);
  const wanted = [...ticked].filter((hold) => !skipped.has(hold));
  const repeats = wanted.filter(mayRepeat);
  // Among other rows a warning is easily missed, so a possible repeat needs a yes of its own.
  if (repeats.length > 0 && !answered.every(mayRepeat)) {
    const them = numbered(repeats, holds);
    prompt(`May repeat an earlier call: ${them}.\ny: approve ${them} too | n: decline ${them}`);
    const line = (await readLine()).trim();
    if (/^no?$/i.test(line)) for (const hold of repeats) ticked.delete(hold);
    else if (!/^y(es)?$/i.test(line)) throw new Error(unclear);
  }
  const cutOff = [...unreached(answered, isTicked)];
  if (cutOff.length > 0) prompt(`The script ends before ${numbered(cutOff, holds)}, which will not be made.`);
  const marksOf = new Map(holds.map((hold, at) => [hold, marks[at]!]));
  // Only what was typed here is marked, so a change that somebody else has just made refuses the answer.
  for (const wanted of [true, false]) {
    const changed = answered.filter(
      (hold) => isTicked(hold) === wanted && marksOf.get(hold)!.isTicked !== wanted,
    );
    approvals.mark(
      changed.map(({ id }) => id),
      { isTicked: wanted },
    );
  }
  if (args) approvals.mark([holds[0]!.id], { args });
  const shown = answered.map((hold) => ({
    id: hold.id,
    isTicked: isTicked(hold),
    args: args ?? marksOf.get(hold)!.args,
    reason: reason || undefined,
  }));
  const stored = approvals.answerShown(shown, decision);
  if (stored < answered.length) prompt("Some of these had been answered elsewhere, and that stands.");
  return stored > 0;
}

interface TypedAnswer {
  decision: Decision;
  ticked: Set<Hold>;
  args?: Args;
  reason?: string;
}

function interpret(line: string, holds: Hold[], marks: Marks[]): TypedAnswer {
  const [, word = "", rest = ""] = /^(\S*)\s*(.*)$/.exec(line.trim()) ?? [];
  const choice = word.toLowerCase();
  const all: TypedAnswer = { decision: { kind: "approve" }, ticked: new Set(holds) };
  if ((choice === "y" || choice === "yes") && !rest) return all;
  if (choice === "n" || choice === "no")
    return { decision: { kind: "decline" }, ticked: new Set(), reason: rest };
  if (choice === "a" && !rest && holds.every(({ grantable }) => grantable))
    return { ...all, decision: { kind: "approve", grant: { scope: "workspace", repeatable: false } } };
  const granting = (reads: "sql" | "all", covered: Hold[]): TypedAnswer => ({
    decision: { kind: "approve", grant: { scope: "workspace", repeatable: false, reads } },
    ticked: new Set(covered),
  });
  const queries = queriesAmong(holds, marks);
  if (choice === "r" && !rest && queries.length > 0) return granting("sql", queries);
  if (choice === "o" && !rest && offersOnlyReads(holds) && !marks[0]!.args) return granting("all", holds);
  if (choice === "e" && rest && holds.length === 1 && holds[0]!.remoteHost === undefined)
    return { ...all, args: parseArgs(rest) };
  const unticked = rest.split(/[\s,]+/).map((number) => Number(number) - 1);
  if (choice !== "x" || !unticked.every((index) => index in holds)) throw new Error(unclear);
  return { ...all, ticked: new Set(holds.filter((_, index) => !unticked.includes(index))) };
}
