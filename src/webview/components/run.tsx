import type { JSX } from "preact";
import { memo } from "preact/compat";
import type { Hold } from "../../core/approval";
import { withoutControls } from "../../core/text";
import { callsOf, type RunView } from "../../core/view";
import { arrange } from "../call-groups";
import { BatchReview } from "./batch-review";
import { Calls } from "./calls";
import { ChangedFiles } from "./changed-files";
import { Icon } from "./controls";
import { Ending } from "./ending";
import { HeldCard } from "./held-card";
import { Prose } from "./prose";

interface RunProps {
  run: RunView;
  /** Unread here: `run` changes in place, and this is what tells `memo` so. */
  revision: number | undefined;
  isLatest: boolean;
  runningHere: boolean;
}

export const Run = memo(({ run, isLatest, runningHere }: RunProps): JSX.Element => {
  const holds = runningHere ? callsOf(run).flatMap(({ hold, plan }) => hold ?? plan ?? []) : [];
  const batches = [...new Set(holds.map(({ batch }) => batch))];
  const byHand = run.kind === "call";

  const { parts, nested } = arrange(run.items, runningHere);

  function draw(item: (typeof parts)[number], index: number): JSX.Element | null {
    if (Array.isArray(item)) return <Calls key={index} calls={item} nested={nested} startOpen={byHand} />;
    if (item.type === "steer" || item.type === "summary")
      return <Notice key={index} icon="info" text={item.text} />;
    if (item.type === "notice") return <Notice key={index} icon="info" text={item.text} />;
    return <Prose key={index} {...item} />;
  }

  return (
    <article class="run">
      <div class={byHand ? "request by-hand" : "request"}>
        <h2 class="unseen">You</h2>
        {run.pin && <span class="chip">{withoutControls(run.pin.worker ?? "workers")} only</span>}
        <p>{withoutControls(run.text)}</p>
      </div>
      {parts.map(draw)}
      {batches.map((batch) => (
        <Review key={batch} holds={holds.filter((hold) => hold.batch === batch)} byHand={byHand} />
      ))}
      {run.files.length > 0 && <ChangedFiles run={run} />}
      {run.ending && <Ending run={run} ending={run.ending} isLatest={isLatest} />}
      {!run.ending && runningHere && holds.length === 0 && <Notice icon="loading" text="Working…" />}
      {!run.ending && !runningHere && (
        <Notice
          icon="multiple-windows"
          text="Running in another window or on the command line. Answer or stop it there."
        />
      )}
    </article>
  );
});

function Review({ holds, byHand }: { holds: Hold[]; byHand: boolean }): JSX.Element {
  const [only] = holds;
  return only && holds.length === 1 && !only.planned ? (
    <HeldCard key={only.id} hold={only} byHand={byHand} />
  ) : (
    <BatchReview holds={holds} byHand={byHand} />
  );
}

function Notice({ icon, text }: { icon: string; text: string }): JSX.Element {
  return (
    <p class="notice">
      <Icon name={icon} />
      <span>{withoutControls(text)}</span>
    </p>
  );
}
