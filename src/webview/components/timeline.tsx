import { Fragment, type JSX } from "preact";
import { oneLine } from "../../core/text";
import type { CallView } from "../../core/view";
import { showDuration } from "../call-summary";

interface Span {
  kind: "holding" | "running";
  from: number;
  to: number;
}

/** Calls that ran side by side: a lane for each worker, with the time spent held marked. */
export function Timeline({ calls }: { calls: CallView[] }): JSX.Element {
  const all = calls.flatMap(spansOf);
  const start = Math.min(...all.map(({ from }) => from));
  const length = Math.max(1, ...all.map(({ to }) => to - start));
  const share = (ms: number): string => `${(100 * ms) / length}%`;
  const lanes = [...new Set(calls.map(({ worker }) => worker))].map((worker) => ({
    name: oneLine(worker ?? "", 100),
    spans: calls.filter((call) => call.worker === worker).flatMap(spansOf),
  }));
  return (
    <figure class="timeline" aria-label="Timeline">
      {lanes.map(({ name, spans }) => (
        <Fragment key={name}>
          <span class="lane-name">{name}</span>
          <span class="lane" role="img" aria-label={describe(spans)} title={describe(spans)}>
            {spans.map(({ kind, from, to }, index) => (
              <span key={index} class={kind} style={{ left: share(from - start), width: share(to - from) }} />
            ))}
          </span>
        </Fragment>
      ))}
      <figcaption>
        Side by side, {showDuration(length)}
        {all.some(({ kind }) => kind === "holding") && (
          <span>
            <span class="holding" /> held
          </span>
        )}
      </figcaption>
    </figure>
  );
}

function spansOf({ heldAt, sentAt, endedAt = 0 }: CallView): Span[] {
  const held: Span[] = heldAt ? [{ kind: "holding", from: heldAt, to: sentAt ?? endedAt }] : [];
  return sentAt ? [...held, { kind: "running", from: sentAt, to: endedAt }] : held;
}

function describe(spans: Span[]): string {
  const parts = spans.slice(0, 10).map(({ kind, from, to }) => {
    return `${kind === "holding" ? "held" : "ran"} for ${showDuration(to - from)}`;
  });
  return parts.join(", ");
}
