import type { Call, CallResult, Caller, Gate } from "../core/call";
import type { Policy } from "../core/policy";
import { errorMessage } from "../core/text";
import type { Tool } from "../core/tool";
import type { Approvals } from "./approvals";
import { checkArguments } from "./arguments";
import type { Grants } from "./grants";
import type { Lanes, Place } from "./lanes";
import { fingerprint, type Ledger } from "./ledger";
import { notRun, withRemarks } from "./outcomes";
import { Passage } from "./passage";
import type { Records } from "./records";
import type { Registry } from "./registry";
import type { Repeats } from "./repeats";
import type { Results } from "./results";
import type { Proposal } from "./ruling";

export interface GateParts {
  policy(): Policy;
  registry: Registry;
  repeats: Repeats;
  grants: Grants;
  approvals: Approvals;
  lanes: Lanes;
  ledger: Ledger;
  results: Results;
  records: Records;
}

/** Every call, whoever makes it, enters here. */
export class TheGate implements Gate {
  readonly #parts: GateParts;
  /** The latest open call for each run, tool and arguments. */
  readonly #open = new Map<string, Promise<CallResult>>();

  constructor(parts: GateParts) {
    this.#parts = parts;
  }

  available(caller: Caller): Tool[] {
    return this.#parts.registry.available(caller, this.#parts.policy().rules);
  }

  async call(call: Call, caller: Caller): Promise<CallResult> {
    const { id, tool, args } = call;
    caller.run.emit({
      type: "call-asked",
      call: id,
      tool,
      worker: this.#parts.registry.find(tool)?.worker,
      args,
    });
    const result = await this.#admit(call, caller).catch((error: unknown) =>
      notRun(undefined, `Holdfast could not check this call: ${errorMessage(error)}`),
    );
    caller.run.emit({ type: "call-ended", call: id, result });
    return result;
  }

  /** Nothing is awaited before the call has its place, which is what keeps the order asked. */
  async #admit(call: Call, caller: Caller): Promise<CallResult> {
    const { registry, lanes } = this.#parts;
    const admission = registry.admit(call.tool, caller, this.#parts.policy().rules);
    if ("denial" in admission) return notRun("DENY", admission.denial);
    if (call.fault) return notRun("REJECT", call.fault);

    const { tool } = admission;
    const checked = checkArguments(
      tool.inputSchema,
      call.args,
      caller.kind === "model" && tool.effect === "read",
    );
    if ("fault" in checked) return notRun("REJECT", checked.fault);

    const place = lanes.take(caller.run, tool, caller.run.signal);
    let result: CallResult | undefined;
    try {
      result = await this.#afterTwin(call, { tool, args: checked.args, caller }, place);
    } finally {
      place.leave(result?.outcome ?? "not-run");
    }
    const dropped = checked.dropped.map(
      (key) => `"${key}" is not an argument of this tool, and was dropped.`,
    );
    return withRemarks(result, dropped);
  }

  /** The same write asked twice at once is one question: the second follows the first one's fate. */
  async #afterTwin(call: Call, proposal: Proposal, place: Place): Promise<CallResult> {
    const pass = (): Promise<CallResult> => new Passage(this.#parts, call, proposal, place).complete();
    if (proposal.tool.effect !== "irreversible") return pass();
    const key = `${proposal.caller.run.id} ${fingerprint(call.tool, proposal.args)}`;
    const followTwin = async (twin: Promise<CallResult>): Promise<CallResult> => {
      const earlier = await twin;
      if (earlier.declinedBy) return earlier;
      await place.turn();
      return pass();
    };
    const twin = this.#open.get(key);
    const result = twin ? followTwin(twin) : pass();
    this.#open.set(key, result);
    return result.finally(() => this.#open.get(key) === result && this.#open.delete(key));
  }
}
