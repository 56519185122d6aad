import type { Workspace } from "../../app/workspace";
import type { WorkerStatus } from "../../core/worker";

/** The menus in package.json match these words. */
export type Ability =
  | "canRestart"
  | "canDisable"
  | "canEnable"
  | "canSignIn"
  | "needsSignIn"
  | "hasInputs"
  | "needsInput"
  | "hasLog";

/** What can be done with a worker just now. The tree's menus and the palette's lists both follow this. */
export function abilitiesOf({ config }: Workspace, { name, remedy }: WorkerStatus): Ability[] {
  if (remedy === "enable") return ["canEnable", "hasLog"];
  const launch = config.current().workers.find((spec) => spec.name === name)?.launch;
  const inputs = config.workerInputs().filter(({ worker }) => worker === name);
  const headers = launch && "headers" in launch ? Object.keys(launch.headers) : undefined;
  const abilities: [Ability, boolean][] = [
    ["canRestart", launch?.transport !== "none"],
    ["canDisable", true],
    ["canSignIn", headers?.every((header) => header.toLowerCase() !== "authorization") ?? false],
    ["needsSignIn", remedy === "sign-in"],
    ["hasInputs", inputs.length > 0],
    ["needsInput", inputs.some(({ isSet }) => !isSet)],
    ["hasLog", true],
  ];
  return abilities.filter(([, applies]) => applies).map(([ability]) => ability);
}
