import type { CallResult, Caller, Gate } from "../core/call";
import type { Guard } from "../core/guard";
import { errorMessage } from "../core/text";
import { notRun } from "./outcomes";
import type { Proposal } from "./proposal";
import { matchesAnyName } from "./rules";

/** The first guard's rejection, if any. One that fails has not said yes, so it rejects too. */
export async function askGuards(
  guards: Guard[],
  gate: Gate,
  proposal: Proposal,
  call: string,
  signal: AbortSignal,
): Promise<CallResult | undefined> {
  const { tool, args, caller } = proposal;
  if (caller.kind === "guard") return undefined;
  const asGuard: Caller = { kind: "guard", run: caller.run, signal, mayUse: () => true, parent: call };
  for (const guard of guards.filter((each) => matchesAnyName(each.guards ?? "*", tool))) {
    const objection = await guard.check(args, gate, asGuard).then(
      (reason) => (reason === undefined ? undefined : `rejects this call: ${reason}`),
      (error: unknown) => `failed, so the call is rejected: ${errorMessage(error)}`,
    );
    if (signal.aborted) return undefined;
    if (objection) return notRun("REJECT", `The guard ${guard.name} ${objection}`);
  }
  return undefined;
}
