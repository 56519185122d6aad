import type { WorkerServices } from "../../core/worker";
import { elicit } from "./question";
import { openUrl } from "./sign-in";

/** What the editor lends to workers, besides its secret storage. */
export const workerServices: WorkerServices = { openUrl, elicit };
