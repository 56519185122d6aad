import { parentPort } from "node:worker_threads";
import { isUnchanged, verdict, type StampBatch, type StampsRequest } from "./stamps";

let known: StampBatch[] = [];

parentPort?.on("message", ({ batches, verdicts }: StampsRequest) => {
  known = batches.map((each) => (typeof each === "number" ? known[each]! : each));
  for (let at = known.length - 1; at >= 0; at--) {
    if (Atomics.load(verdicts, at) === verdict.none && isUnchanged(known[at]!))
      Atomics.store(verdicts, at, verdict.unchanged);
  }
});
