import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Hold } from "../../core/approval";
import { oneLine, showJson, withoutControls } from "../../core/text";
import type { Args } from "../../core/tool";
import { setFollowing } from "../navigation";
import { declineWith, ReasonInput, Repeats, useAnswering } from "./answering";
import { Button, Icon, Refusal } from "./controls";
import { Decision } from "./held-card";

/** Calls that were held together, as one list. What is unticked is declined. */
export function BatchReview({ holds }: { holds: Hold[] }): JSX.Element {
  // By call rather than by hold, so that a choice outlasts a hold being replaced.
  const [choices, setChoices] = useState<ReadonlyMap<string, boolean>>(new Map());
  const [opened, setOpened] = useState<string>();
  const [reason, setReason] = useState("");
  const { error, answer } = useAnswering();
  // A possible repeat is approved only by ticking it.
  const ticked = holds.filter(({ call, repeats }) => choices.get(call) ?? repeats.length === 0);
  const unticked = holds.length - ticked.length;
  const sharedReasons =
    holds[0]?.reasons.filter((one) => holds.every(({ reasons }) => reasons.includes(one))) ?? [];

  function choose(chosen: Hold[], tick: boolean): void {
    setChoices(new Map([...choices, ...chosen.map(({ call }) => [call, tick] as const)]));
  }

  function approveOnly(approved: Hold[]): Promise<void> {
    return answer(
      holds.map((hold) => ({
        hold: hold.id,
        answer: approved.includes(hold) ? { kind: "approve" } : declineWith(reason),
      })),
    );
  }

  const title = `${holds.length} calls to review`;
  return (
    <section class="card held warning" aria-label={title} data-landmark="holds" tabIndex={-1}>
      <header>
        <Icon name="shield" />
        <h3>{title}</h3>
        <Button look="link" onPress={() => choose(holds, unticked > 0)}>
          {unticked > 0 ? "Tick all" : "Untick all"}
        </Button>
      </header>
      {sharedReasons.length > 0 && <p class="muted">For each: {withoutControls(sharedReasons.join(" "))}</p>}
      <ul class="batch">
        {holds.map((hold) => (
          <Entry
            key={hold.id}
            hold={hold}
            ownReasons={hold.reasons.filter((one) => !sharedReasons.includes(one))}
            isTicked={ticked.includes(hold)}
            isOpen={opened === hold.id}
            onTick={(tick) => choose([hold], tick)}
            onToggle={() => {
              setFollowing(false);
              setOpened(opened === hold.id ? undefined : hold.id);
            }}
          />
        ))}
      </ul>
      <Refusal error={error} />
      {/* Hidden while one call is open, since its edits would not be part of approving them all. */}
      {!holds.some(({ id }) => id === opened) && (
        <>
          <div class="actions">
            <Button look="primary" disabled={ticked.length === 0} onPress={() => approveOnly(ticked)}>
              {unticked > 0 ? `Approve ${ticked.length}, decline ${unticked}` : `Approve all ${holds.length}`}
            </Button>
            <Button onPress={() => approveOnly([])}>Decline all</Button>
          </div>
          <ReasonInput reason={reason} onChange={setReason} />
        </>
      )}
    </section>
  );
}

interface EntryProps {
  hold: Hold;
  ownReasons: string[];
  isTicked: boolean;
  isOpen: boolean;
  onTick: (tick: boolean) => void;
  onToggle: () => void;
}

function Entry({ hold, ownReasons, isTicked, isOpen, onTick, onToggle }: EntryProps): JSX.Element {
  return (
    <li class={isTicked || isOpen ? undefined : "unticked"}>
      <div class="entry">
        <label>
          <input type="checkbox" checked={isTicked} onChange={() => onTick(!isTicked)} />
          <span>
            <code>{oneLine(hold.tool, 100)}</code> {!isOpen && <InlineArgs args={hold.args} />}
          </span>
        </label>
        <Button
          look="icon"
          label={isOpen ? "Back to the list" : "Edit or answer this call alone"}
          expanded={isOpen}
          onPress={onToggle}
        >
          <Icon name={isOpen ? "chevron-up" : "chevron-down"} />
        </Button>
      </div>
      {!isOpen && ownReasons.length > 0 && <p class="muted">{withoutControls(ownReasons.join(" "))}</p>}
      {isOpen ? <Decision hold={hold} /> : <Repeats repeats={hold.repeats} />}
    </li>
  );
}

/** Every argument in full, in less space than indented JSON takes. */
function InlineArgs({ args }: { args: Args }): JSX.Element {
  return (
    <code class="args">
      {Object.entries(args).map(([name, value]) => (
        <span key={name}>
          <span class="key">{/^\w+$/.test(name) ? name : showJson(name)}:</span> {showJson(value)}{" "}
        </span>
      ))}
    </code>
  );
}
