// The command line's side of a team's ledger: setting it up, and saying when it is out of reach.
import type { Workspace } from "../app/workspace";
import { describeTeamProblem } from "../core/team-wording";
import { oneLine } from "../core/text";
import type { Flags } from "./command";
import { exitStatus, print, printJson, report } from "./output";

/** `holdfast ledger init` */
export async function initTeam({ team }: Workspace, given: string[], { json }: Flags): Promise<number> {
  const { database, members } = await team.setUp(given);
  if (json) {
    printJson({ database, members });
    return exitStatus.finished;
  }
  print(`The team's ledger is set up in the database ${oneLine(database, 100)}.`);
  print(`Members: ${members.map((name) => oneLine(name, 100)).join(", ")}.`);
  report(
    [
      'Next, commit .holdfast/config.json. Each member gives it an address with their own login, and runs "holdfast trust".',
      "To add a member: holdfast ledger init LOGIN",
    ].join("\n"),
  );
  return exitStatus.finished;
}

/** The exit status of a command that needed the team's ledger and could not have it. */
export function teamFailure({ team }: Workspace): number | undefined {
  const state = team.status()?.state;
  if (state === "unreachable") return exitStatus.failed;
  return state === "unusable" ? exitStatus.usage : undefined;
}

/** Says what is wrong with the team's ledger, if anything, and what follows from it. Gives `teamFailure`. */
export function reportTeamFailure(workspace: Workspace, consequence: string): number | undefined {
  const problem = describeTeamProblem(workspace.team.status());
  if (problem) report(`${problem} ${consequence}`);
  return teamFailure(workspace);
}

/** The same for a listing, which a faulty configuration may also have kept from a team's ledger. */
export function reportIncomplete(workspace: Workspace, consequence: string): number | undefined {
  const { fault } = workspace.config.current().policy;
  if (!fault || workspace.team.status()) return reportTeamFailure(workspace, consequence);
  if (!workspace.config.mayHaveTeam()) return undefined;
  report(`${fault}\nThe team's ledger has not been read. ${consequence}`);
  return exitStatus.usage;
}

/** For a workspace that has closed. Gives an exit status if questions were parked where nobody may find them. */
export function reportUnshared(workspace: Workspace, hasParked: boolean): number | undefined {
  // With no connection at all, nothing was asked or sent.
  if (workspace.team.status()?.login === undefined) return undefined;
  if (hasParked)
    return reportTeamFailure(
      workspace,
      "The questions may not have been shared. Run this again once it is back.",
    );
  if (
    workspace.ledger
      .entries({ since: performance.timeOrigin })
      .some(
        ({ isRemote, lane, at }) => !isRemote && lane?.startsWith("worker:") && at >= performance.timeOrigin,
      )
  )
    reportTeamFailure(
      workspace,
      "The latest outcomes may read as unknown to the team, until this workspace next connects.",
    );
  return undefined;
}

/** Says when the team's ledger is lost, and when it is back. Returns the function that ends this. */
export function watchTeam(workspace: Workspace): () => void {
  let told: string | undefined;
  const look = (): void => {
    const state = workspace.team.status()?.state;
    if (state === "connecting" || state === (told ?? "connected")) return;
    if (state === "connected") report("The team's ledger is connected again.");
    else reportTeamFailure(workspace, "Reads go on, but no worker's write is sent.");
    told = state;
  };
  look();
  return workspace.ledger.changed.on(look);
}
