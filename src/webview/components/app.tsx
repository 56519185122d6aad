import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { count } from "../../core/text";
import { callsOf, type RunView } from "../../core/view";
import type { Mirrored } from "../mirror";
import { followGrowth } from "../navigation";
import { AcceptancePanel } from "./acceptance-panel";
import { Banner } from "./banner";
import { Composer } from "./composer";
import { Run } from "./run";
import { Welcome } from "./welcome";
import { WorkersPanel } from "./workers-panel";

export function App({ view: { runs }, revisions, runningHere, surroundings }: Mirrored): JSX.Element {
  const scroller = useRef<HTMLElement>(null);
  useLayoutEffect(() => (scroller.current ? followGrowth(scroller.current) : undefined), []);
  const latest = runs.at(-1);
  const { panel } = surroundings;
  return (
    <>
      <Banner {...surroundings} />
      <main ref={scroller} aria-label="Conversation">
        <div class="conversation">
          {!latest && !panel && <Welcome {...surroundings} />}
          {runs.map((run) => (
            <Run
              key={run.id}
              run={run}
              revision={revisions.get(run.id)}
              isLatest={run === latest}
              runningHere={run === latest && runningHere}
            />
          ))}
          {panel === "workers" && <WorkersPanel {...surroundings} />}
          {panel === "acceptance" && <AcceptancePanel {...surroundings} />}
        </div>
      </main>
      <Composer runningHere={runningHere} surroundings={surroundings} />
      <p class="unseen" role="status">
        {latest && announce(latest)}
      </p>
    </>
  );
}

/** A screen reader hears each change of state, rather than every streamed word. */
function announce(run: RunView): string {
  if (run.ending) return `Run ${run.ending.status}.`;
  const held = callsOf(run).filter(({ hold }) => hold).length;
  return held > 0 ? `Waiting for you to review ${count(held, "call")}.` : "Run in progress.";
}
