// What every front end says of a team's ledger, and of the holds and entries that come from it.
import { describeAsker, type Hold } from "./approval";
import type { Settlement, TeamStatus } from "./ledger";
import { oneLine } from "./text";

/** Undefined unless the ledger is unreachable or unusable. */
export function nameTeamProblem(team: TeamStatus | undefined): string | undefined {
  if (team?.awaitsAcceptance) return "The team's ledger awaits acceptance";
  if (team?.state === "unreachable") return "The team's ledger is unreachable";
  return team?.state === "unusable" ? "The team's ledger cannot be used" : undefined;
}

/** The same as sentences, with the cause. They may hold foreign text. */
export function describeTeamProblem(team: TeamStatus | undefined): string | undefined {
  const name = nameTeamProblem(team);
  return name && (team?.problem ?? `${name}.`);
}

export const teamConnecting = "Connecting to the team's ledger…";
export const teamHoldsUnknown = "The team's held calls may be missing here.";

/** Words that can follow "Asked by". The login comes first, since the database vouches for nothing else. */
export function nameAsker(hold: Hold): string {
  const { askedBy = "somebody", remoteHost } = hold;
  const what = oneLine(describeAsker(hold), 200);
  if (remoteHost === undefined) return what;
  return `${oneLine(askedBy, 63)} on ${oneLine(remoteHost, 63)} (${what})`;
}

/** Where another machine's calls would go, which a worker of the same name here may not. */
export function addressesOf(holds: readonly Hold[]): { worker: string; address: string }[] {
  const all = holds.flatMap(({ remoteHost, tool, worker = tool, workerAddress: address }) =>
    remoteHost === undefined || address === undefined ? [] : { worker, address },
  );
  return [...new Map(all.map((each) => [JSON.stringify(each), each])).values()];
}

/** What an approval of another machine's hold leads to. */
export function describeRemoteApproval({ askedBy = "its asker" }: Hold): string {
  return `What you approve is sent by ${oneLine(askedBy, 63)}, at once if that run is waiting, or else when it asks again within 24 hours.`;
}

export function describeOverride(settlement: Settlement): string {
  return `arrived late, and overrode the settlement that it ${settlement === "done" ? "happened" : "did not happen"}`;
}
