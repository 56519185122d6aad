import type { JSX } from "preact";
import { count, oneLine } from "../../core/text";
import type { CallView } from "../../core/view";
import { foldReads, sideBySide, tallyOutcomes, tallyTools, type Nested } from "../call-groups";
import { standingOf } from "../call-summary";
import { CallCard } from "./call-card";
import { Fold } from "./fold";
import { Timeline } from "./timeline";

const mostNestedUnfolded = 4;

interface CallsProps {
  calls: CallView[];
  nested: Nested;
  startOpen?: boolean;
}

/** A stretch of calls, with a timeline of those that ran side by side. */
export function Calls({ calls, nested, startOpen }: CallsProps): JSX.Element {
  return (
    <>
      {foldReads(calls).map((part) =>
        Array.isArray(part) ? (
          <Fold
            key={part[0]?.id}
            label={`${count(part.length, "read")}:`}
            detail={oneLine(tallyTools(part), 200)}
          >
            {() => <Cards calls={part} nested={nested} />}
          </Fold>
        ) : (
          <Cards key={part.id} calls={[part]} nested={nested} startOpen={startOpen} />
        ),
      )}
      <Timelines calls={calls} />
    </>
  );
}

function Cards({ calls, nested, startOpen = false }: CallsProps): JSX.Element {
  return (
    <>
      {calls.map((call) => {
        const own = nested.get(call.id) ?? [];
        // Spread into props, so that a card is redrawn only when one of its own fields has changed.
        return (
          <CallCard
            key={call.id}
            {...call}
            startsOpen={startOpen && (!call.nests || call.result !== undefined)}
          >
            {own.length > 0 && <NestedCalls calls={own} nested={nested} />}
          </CallCard>
        );
      })}
    </>
  );
}

function NestedCalls({ calls, nested }: CallsProps): JSX.Element {
  if (calls.length <= mostNestedUnfolded) return <Cards calls={calls} nested={nested} />;
  // An unknown outcome needs a person, so it is never folded away.
  const isUnknown = (call: CallView): boolean => standingOf(call).words === "unknown";
  return (
    <>
      <Fold label={tallyOutcomes(calls)}>
        {() => (
          <>
            <Timelines calls={calls} />
            <Cards calls={calls.filter((call) => !isUnknown(call))} nested={nested} />
          </>
        )}
      </Fold>
      <Cards calls={calls.filter(isUnknown)} nested={nested} />
    </>
  );
}

function Timelines({ calls }: { calls: CallView[] }): JSX.Element {
  return (
    <>
      {sideBySide(calls).map((group) => (
        <Timeline key={group[0]?.id} calls={group} />
      ))}
    </>
  );
}
