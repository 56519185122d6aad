import { digest } from "../../system/ids";
import { Journal } from "../../system/journal";
import type { Readings, ScriptDelivery, ScriptRequest, ScriptTurn } from "../sandbox/protocol";
import type { ScriptSandbox } from "../sandbox/sandbox";
import type { Invocation } from "./script";

/** Everything from outside that one script has seen, which is enough to replay it. */
export interface Trace {
  /** The program's digest. Absent until the script has really begun. */
  digest?: string;
  /** Includes those that a look-ahead took and that the real run has yet to reach. */
  readings: Readings;
  /** The digest of each request, by its id. */
  asked: Map<number, string>;
  delivered: ScriptDelivery[];
  /** How many deliveries came before the latest request. The later ones led to no request, so can be taken back. */
  actedOn: number;
}

/** The readings of a script and of those it calls, each under what its call's id adds to the outermost one's. */
export type Clock = [below: string, Readings][];

type TraceStep =
  | { began: string }
  | { readings: Readings }
  | { asked: [id: number, digest: string][] }
  | { delivered: ScriptDelivery }
  /** Takes back all but this many deliveries, so that a resumed script is answered afresh. */
  | { rewound: number };

/** The traces of a script and of those it calls, by their calls' ids. With a file, they outlive the process. */
export class Recording {
  readonly #journal?: Journal<{ steps: [string, TraceStep][] }>;
  readonly #traces = new Map<string, Trace>();
  #unsaved: [string, TraceStep][] = [];

  constructor(file?: string) {
    if (file) this.#journal = new Journal(file);
    this.#journal?.readNew(({ steps }) => {
      for (const [call, step] of steps) this.#apply(call, step);
    });
  }

  trace(call: string): Trace {
    const trace = this.#traces.get(call) ?? { readings: [], asked: new Map(), delivered: [], actedOn: 0 };
    this.#traces.set(call, trace);
    return trace;
  }

  add(call: string, step: TraceStep): void {
    this.#apply(call, step);
    this.#unsaved.push([call, step]);
  }

  clock(call: string): Clock {
    return [...this.#traces].map(([its, { readings }]) => [its.slice(call.length), readings]);
  }

  /** Gives a script that has not begun, and those that it will call, the clock readings of an earlier run. */
  takeClock(call: string, clock: Clock): void {
    if (this.trace(call).digest !== undefined) return;
    for (const [below, readings] of clock) this.add(call + below, { readings });
  }

  /** One line for all that was added, so a crash never leaves half a turn. */
  save(): void {
    if (this.#unsaved.length > 0) this.#journal?.append({ steps: this.#unsaved });
    this.#unsaved = [];
  }

  async sync(): Promise<void> {
    await this.#journal?.sync();
  }

  close(): void {
    this.#journal?.close();
  }

  #apply(call: string, step: TraceStep): void {
    const trace = this.trace(call);
    if ("began" in step) trace.digest = step.began;
    else if ("delivered" in step) trace.delivered.push(step.delivered);
    else if ("rewound" in step) trace.delivered.length = step.rewound;
    else if ("readings" in step) for (const reading of step.readings) trace.readings.push(reading);
    else {
      for (const [id, asked] of step.asked) trace.asked.set(id, asked);
      trace.actedOn = trace.delivered.length;
    }
  }
}

const tookOtherPath = "The script cannot be resumed: it has taken another path than the first time.";

/**
 * Starts a script and feeds it the replies in its trace, sending no call. With an empty trace it simply starts.
 * The result is one turn that holds every request still without a reply.
 */
export async function replay(
  sandbox: ScriptSandbox,
  { script, input }: Invocation,
  trace: Trace,
  isLookAhead = false,
): Promise<ScriptTurn> {
  const open = new Map<number, ScriptRequest>();
  const readings: Readings = [];
  let met = 0;

  function follows(turn: ScriptTurn): boolean {
    for (const reading of turn.readings) readings.push(reading);
    return turn.requests.every((request) => {
      open.set(request.id, request);
      if (!trace.asked.has(request.id)) return true;
      met += 1;
      return trace.asked.get(request.id) === digest(request);
    });
  }

  function refuse({ ending }: ScriptTurn): ScriptTurn {
    const wasCutOff = ending?.kind === "halted" || ending?.kind === "failed";
    const refusal = wasCutOff ? ending : ({ kind: "halted", message: tookOtherPath } as const);
    sandbox.end(refusal);
    return { requests: [], readings: [], ending: refusal };
  }

  const { program, main, undoing } = script;
  let turn = await sandbox.start({
    program,
    main,
    input: JSON.stringify(script.input ?? input),
    readings: trace.readings,
    isLookAhead,
    // So an undo that is begun again does not send what an earlier attempt has sent.
    keyPrefix: undoing?.write && `undo:${undoing.write}`,
  });
  for (const delivery of trace.delivered) {
    const isAwaited = !turn.ending && (turn.blockedOn ?? delivery.id) === delivery.id;
    if (!follows(turn) || !isAwaited || !open.delete(delivery.id)) return refuse(turn);
    turn = await sandbox.deliver(delivery);
  }
  if (!follows(turn) || met < trace.asked.size) return refuse(turn);
  return { ...turn, requests: [...open.values()], readings };
}
