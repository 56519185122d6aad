// The two answers that make calls like a held one reads from now on.
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { describeSqlGrants, onlyReadsWarning, type GrantRequest, type Hold } from "../../core/approval";
import { count } from "../../core/text";
import { Button } from "./controls";

interface OfferProps {
  isPaused: boolean;
  onGrant: (grant: GrantRequest) => unknown;
}

/** `holds` are the calls that it would approve. */
export function SqlOffer({ holds, isPaused, onGrant }: OfferProps & { holds: Hold[] }): JSX.Element | null {
  if (holds.length === 0) return null;
  const these = holds.length === 1 ? "this read-only call" : `these ${count(holds.length, "read-only call")}`;
  return (
    <div class="stack">
      <div class="actions">
        <Button
          isPaused={isPaused}
          onPress={() => onGrant({ scope: "workspace", repeatable: false, reads: "sql" })}
        >
          Always run read-only SQL
        </Button>
      </div>
      <p class="muted">
        Approves {these}, and in this workspace always allows {describeSqlGrants(holds)}.
      </p>
    </div>
  );
}

export function OnlyReadsChoice({ hold, isPaused, onGrant }: OfferProps & { hold: Hold }): JSX.Element {
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => {
    element.current?.scrollIntoView({ block: "nearest" });
  }, []);
  return (
    <div ref={element} class="grant" role="group" aria-label="This tool only reads">
      <p>{onlyReadsWarning(hold.tool)}</p>
      <div class="actions">
        <Button
          isPaused={isPaused}
          onPress={() => onGrant({ scope: "workspace", repeatable: false, reads: "all" })}
        >
          Yes, it only reads
        </Button>
      </div>
    </div>
  );
}
