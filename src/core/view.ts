import type { Hold, Tick } from "./approval";
import type { Authority, CallResult } from "./call";
import type { Attachment, ChosenModel, Pin, RunEnding, RunEvent, RunKind } from "./events";
import type { Settlement } from "./ledger";
import { addSpend, countedUsd, noSpend, toSpend, type Block, type Spend } from "./model";
import type { LoadedItem } from "./setup";
import type { Args, JsonSchema } from "./tool";

const logShown = 64 * 1024;

/** What every front end shows. Plain data, so that it can cross into the webview. */
export interface ChatView {
  /** Set by renaming. Until then, the first request names the chat. */
  title?: string;
  /** In tokens, as of the latest request. */
  context?: { used: number; window?: number };
  /** What the model has of the user's set-up. */
  loaded?: LoadedItem[];
  runs: RunView[];
}

export interface RunView {
  id: string;
  kind: RunKind;
  text: string;
  pin?: Pin;
  isPlan?: boolean;
  attachments?: Attachment[];
  answerSchema?: JsonSchema;
  /** The client of `holdfast serve` that makes this run's calls. */
  agent?: string;
  /** The chat has branched from before this run, so the model no longer sees it. Its writes still stand. */
  isSetAside?: boolean;
  /** The run before it on its branch. */
  follows?: string;
  /** Messages sent during the run that the model has not been given yet. */
  steering?: SteerView[];
  /** Until it asks a model itself, that of the run before it. */
  model?: ChosenModel;
  spend: Spend;
  /** Continuing a run gives it a whole new budget. */
  costWhenResumed?: number;
  startedAt: number;
  /** Absent while the run goes on. */
  ending?: RunEnding;
  items: Item[];
  /** The text of the model's final reply. */
  answer?: string;
  notes: string[];
  todos: Todo[];
  /** The net change of each file that the run has edited. */
  files: ChangedFile[];
}

export interface ChangedFile {
  /** The real path. */
  path: string;
  /** Relative to its workspace folder, where it is in one. */
  label: string;
  /** The run's lines as the disk has them. */
  added: number;
  removed: number;
  /** Some of the run's work was undone or reverted, and can be redone. */
  canRedo?: boolean;
  /** The user has kept all of the run's work that the file holds. */
  isKept?: boolean;
  /** The counts in an editor's unsaved text, if that holds more or less of the work than the disk does. */
  unsaved?: { added: number; removed: number };
  /** What lines do not tell. An `aside` file is protected and waits for Keep. A `regenerated` folder is not saved. */
  state?: "new" | "changed" | "deleted" | "aside" | "regenerated";
  /** It has changes that may be somebody else's, which Undo takes back only when ticked. */
  apart?: "only" | "also";
}

export interface Todo {
  number: number;
  text: string;
  done: boolean;
}

export type Item =
  | ProseView
  | CallView
  | { type: "notice"; text: string }
  | SteerView
  | { type: "summary"; text: string };

export interface SteerView {
  type: "steer";
  id?: string;
  text: string;
  attachments?: Attachment[];
}

export interface ProseView {
  type: "text" | "thinking";
  text: string;
  /** A `fragment` was shown, but its reply never finished and the model does not see it. */
  state: "streaming" | "whole" | "fragment";
}

export interface CallView {
  type: "call";
  id: string;
  tool: string;
  worker?: string;
  args: Args;
  /** The script's call that made this one, or the call that a guard was checking. */
  parent?: string;
  askedAt: number;
  heldAt?: number;
  sentAt?: number;
  endedAt?: number;
  /** Present while the call waits for a person. */
  hold?: Hold;
  /** It is a script: it makes calls of its own, and can be resumed. */
  nests?: boolean;
  /** A script's coming writes, while they wait for review. */
  plan?: Hold[];
  ticks?: Tick[];
  /** The end of what it has logged. */
  log?: string;
  authority?: Authority;
  /** A write's id in the ledger. */
  entry?: string;
  progress?: string;
  result?: CallResult;
  settled?: Settlement;
  /** A guard can undo this write, or has. */
  undo?: "possible" | "done";
}

/** The fold from events to the view. It works in place, so an event costs the same in a long chat. */
export function applyEvent(view: ChatView, event: RunEvent): void {
  if (event.type === "run-started") return startRun(view, event);
  if (event.type === "chat-renamed") view.title = event.title;
  if (event.type === "metered") view.context = event.context ?? view.context;
  if (event.type === "setup-loaded") view.loaded = event.items;
  if (event.type === "compacted") view.context = undefined;
  const run = view.runs.findLast(({ id }) => id === event.run);
  if (!run) return;
  if (event.type === "call-asked") {
    const { call: id, tool, worker, args, parent, at: askedAt } = event;
    const earlier = event.again ? findCall(run, id) : undefined;
    if (earlier) Object.assign(earlier, { result: undefined, endedAt: undefined, settled: undefined });
    else run.items.push({ type: "call", id, tool, worker, args, parent, askedAt });
  } else if ("call" in event) {
    const call = findCall(run, event.call);
    if (call) applyToCall(call, event);
  } else {
    applyToRun(run, event);
  }
}

export function findCall(run: RunView, id: string): CallView | undefined {
  return run.items.findLast((item): item is CallView => item.type === "call" && item.id === id);
}

export function describeTodo({ number, text, done }: Todo): string {
  return `${number}. [${done ? "x" : " "}] ${text}`;
}

/** The user's own words in a run: its request, and what steered it. */
export function typedIn({ text, items }: RunView): string[] {
  return [text, ...items.flatMap((item) => (item.type === "steer" ? item.text : []))];
}

/** Whether a model makes the run's calls, be it Holdfast's or that of an agent behind `holdfast serve`. */
export function isLedByModel({ kind, agent }: RunView): boolean {
  return kind === "model" || agent !== undefined;
}

export function callsOf(run: RunView): CallView[] {
  return run.items.filter((item) => item.type === "call");
}

/** The writes of a run that took effect, and that a guard can undo or has undone. */
export function guardedWritesOf(run: RunView): CallView[] {
  return callsOf(run).filter(
    ({ undo, result }) =>
      undo === "done" || (undo && (result?.outcome === "done" || result?.outcome === "unknown")),
  );
}

/** Whether Resume, Continue or Retry can carry this run on. Only a chat's latest run is ever resumed. */
export function canResume(run: RunView): boolean {
  if (!run.ending || run.ending.status === "finished" || run.kind === "served") return false;
  return run.kind === "model" || callsOf(run)[0]?.result?.resumable === true;
}

function startRun(view: ChatView, event: Extract<RunEvent, { type: "run-started" }>): void {
  const { run: id, kind, text, pin, isPlan, attachments, answerSchema, agent, at: startedAt } = event;
  const previous = view.runs.at(-1);
  if (previous) takeSteering(previous);
  const follows = chooseBranch(view, event);
  const nothingYet = {
    items: [],
    notes: [],
    todos: [],
    files: [],
    spend: noSpend,
    model: previous?.model,
  };
  view.runs.push({
    id,
    kind,
    text,
    pin,
    isPlan,
    attachments,
    answerSchema,
    agent,
    follows,
    startedAt,
    ...nothingYet,
  });
}

/** Sets aside the runs that a new one does not follow. Gives the one that it follows directly. */
function chooseBranch(
  view: ChatView,
  { replaces, restores }: { replaces?: string; restores?: string },
): string | undefined {
  if (!replaces && !restores) return view.runs.at(-1)?.id;
  const follows = restores ?? view.runs.find(({ id }) => id === replaces)?.follows;
  let kept = follows;
  for (const run of view.runs.toReversed()) {
    run.isSetAside = run.id === kept ? undefined : true;
    if (run.id === kept) kept = run.follows;
  }
  view.context = undefined;
  return follows;
}

/** The newest run that follows from this one, or else itself. */
export function endOfBranch({ runs }: ChatView, from: string): string {
  const branch = new Set<string | undefined>([from]);
  for (const { id, follows } of runs) if (branch.has(follows)) branch.add(id);
  return [...branch].at(-1)!;
}

function takeSteering(run: RunView): void {
  run.items.push(...(run.steering?.splice(0) ?? []));
}

function applyToCall(call: CallView, event: RunEvent): void {
  switch (event.type) {
    case "call-held":
      Object.assign(call, { hold: event.hold, args: event.hold.args, heldAt: call.heldAt ?? event.at });
      break;
    case "plan-held":
      call.plan = event.holds;
      break;
    case "plan-answered":
      Object.assign(call, {
        plan: event.isPartial ? call.plan : undefined,
        ticks: [...(call.ticks ?? []), ...event.ticks],
      });
      break;
    case "call-logged":
      call.log = `${call.log ?? ""}${event.text}`.slice(-logShown);
      break;
    case "call-released":
      Object.assign(call, { hold: undefined, args: event.args });
      break;
    case "call-sent":
      Object.assign(call, {
        sentAt: event.at,
        args: event.args,
        entry: event.entry,
        authority: event.authority,
        nests: event.nests,
        undo: event.canUndo ? "possible" : undefined,
      });
      break;
    case "call-undone":
      call.undo = "done";
      break;
    case "call-progress":
      call.progress = event.text;
      break;
    case "call-ended":
      Object.assign(call, {
        endedAt: event.at,
        result: event.result,
        hold: undefined,
        plan: undefined,
        progress: undefined,
      });
      break;
    case "call-settled":
      call.settled = event.outcome;
      break;
  }
}

function applyToRun(run: RunView, event: RunEvent): void {
  switch (event.type) {
    case "run-resumed":
      run.ending = undefined;
      run.costWhenResumed = countedUsd(run.spend);
      break;
    case "run-ended":
      keepFragments(run);
      run.ending = {
        status: event.status,
        message: event.message,
        failure: event.failure,
        isParked: event.isParked,
      };
      break;
    case "notice":
      run.items.push({ type: "notice", text: event.text });
      break;
    case "steered":
      (run.steering ??= []).push({
        type: "steer",
        id: event.id,
        text: event.text,
        attachments: event.attachments,
      });
      break;
    case "steering-taken":
      takeSteering(run);
      break;
    case "steering-withdrawn":
      run.steering = run.steering?.filter(({ id }) => event.id !== undefined && id !== event.id);
      break;
    case "model-chosen":
      run.model = event.choice;
      break;
    case "metered":
      run.spend = addSpend(run.spend, toSpend(event.usage));
      break;
    case "compacted":
      run.items.push({ type: "summary", text: event.summary });
      break;
    case "streamed": {
      const last = run.items.at(-1);
      if (isStreaming(last) && last.type === event.kind) last.text += event.text;
      else run.items.push({ type: event.kind, text: event.text, state: "streaming" });
      break;
    }
    case "replied":
      takeStreaming(run);
      for (const block of event.blocks) {
        if (block.type === "call" || !block.text.trim()) continue;
        run.items.push({ type: block.type, text: block.text, state: "whole" });
      }
      if (event.final) run.answer = textOf(event);
      break;
    case "reply-discarded":
      keepFragments(run);
      if (event.reason) run.items.push({ type: "notice", text: event.reason });
      break;
    case "files-changed":
      run.files = [...new Map([...run.files, ...event.files].map((file) => [file.path, file])).values()];
      break;
    case "note-written":
      run.notes.push(event.text);
      break;
    case "notes-cleared":
      run.notes = [];
      break;
    case "todo-added":
      run.todos.push({ number: event.number, text: event.text, done: false });
      break;
    case "todo-completed":
      for (const todo of run.todos) todo.done ||= todo.number === event.number;
      break;
    case "todos-cleared":
      run.todos = [];
      break;
  }
}

function isStreaming(item: Item | undefined): item is ProseView {
  return item !== undefined && "state" in item && item.state === "streaming";
}

function takeStreaming(run: RunView): ProseView[] {
  const settled = run.items.findLastIndex((item) => !isStreaming(item));
  return run.items.splice(settled + 1).filter(isStreaming);
}

function keepFragments(run: RunView): void {
  for (const prose of takeStreaming(run)) run.items.push({ ...prose, state: "fragment" });
}

export interface ChatSummary {
  id: string;
  title: string;
  updatedAt: number;
  /** The words around what a search found. */
  match?: string;
}

export function textOf({ blocks }: { blocks: Block[] }): string {
  return blocks.map((block) => (block.type === "text" ? block.text : "")).join("");
}
