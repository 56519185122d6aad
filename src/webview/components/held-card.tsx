import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { GrantRequest, Hold } from "../../core/approval";
import { parseArgs } from "../../core/json";
import { errorMessage, oneLine, showJson, withoutControls } from "../../core/text";
import { declineWith, ReasonInput, Repeats, useAnswering } from "./answering";
import { ChangeDiff } from "./change-diff";
import { Button, Icon, Refusal } from "./controls";
import { GrantChoice } from "./grant-choice";

interface HeldProps {
  hold: Hold;
  /** A call made by hand has no model to give a reason to. */
  byHand?: boolean;
}

export function HeldCard({ hold, byHand }: HeldProps): JSX.Element {
  const tool = oneLine(hold.tool, 100);
  return (
    <section class="card held warning" aria-label={`Held: ${tool}`} data-landmark="holds" tabIndex={-1}>
      <header>
        <Icon name="shield" />
        <h3>
          <code>{tool}</code>
        </h3>
        <span class="badge">HOLD</span>
      </header>
      <Decision hold={hold} byHand={byHand} />
    </section>
  );
}

/** Everything there is to know about one held call, and every way to answer it. */
export function Decision({ hold, byHand }: HeldProps): JSX.Element {
  const proposed = showJson(hold.args, 2);
  const [edited, setEdited] = useState<string>();
  const [reason, setReason] = useState("");
  const [isGranting, setGranting] = useState(false);
  const { error, setError, answer } = useAnswering();
  const decline = (): Promise<void> => answer([{ hold: hold.id, answer: declineWith(reason) }]);

  async function approve(grant?: GrantRequest): Promise<void> {
    try {
      const args = edited === undefined || edited === proposed ? undefined : parseArgs(edited);
      await answer([{ hold: hold.id, answer: { kind: "approve", args, grant } }]);
    } catch (fault) {
      setError(errorMessage(fault));
    }
  }

  function edit(text: string | undefined): void {
    setEdited(text);
    setError(undefined);
  }

  return (
    <>
      <p class="muted">{withoutControls(hold.reasons.join(" "))}</p>
      <Repeats repeats={hold.repeats} />
      {edited === undefined ? (
        hold.change ? (
          <ChangeDiff hold={hold.id} change={hold.change} />
        ) : (
          <pre>{proposed}</pre>
        )
      ) : (
        <textarea
          aria-label="Arguments"
          spellcheck={false}
          rows={proposed.split("\n").length}
          value={edited}
          onInput={({ currentTarget }) => edit(currentTarget.value)}
        />
      )}
      <Refusal error={error} />
      <div class="actions">
        <Button look="primary" onPress={() => approve()}>
          Approve
        </Button>
        <Button onPress={decline}>Decline</Button>
      </div>
      {!byHand && <ReasonInput reason={reason} onChange={setReason} onEnter={decline} />}
      <div class="actions links">
        <Button look="link" onPress={() => edit(edited === undefined ? proposed : undefined)}>
          {edited === undefined ? "Edit arguments" : "Discard edits"}
        </Button>
        {hold.grantable && (
          <Button look="link" expanded={isGranting} onPress={() => setGranting(!isGranting)}>
            Always allow…
          </Button>
        )}
      </div>
      {isGranting && <GrantChoice hold={hold} onGrant={approve} />}
    </>
  );
}
