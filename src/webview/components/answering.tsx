// What the card of one held call and the list of several have in common.
import type { JSX } from "preact";
import type { Answer, Repeat } from "../../core/approval";
import { showJson } from "../../core/text";
import { reveal, setFollowing } from "../navigation";
import { Icon, isPlainEnter, useSender } from "./controls";
import { Settle } from "./settle";

interface Answering {
  error: string | undefined;
  setError: (error: string | undefined) => void;
  answer: (answers: { hold: string; answer: Answer }[]) => Promise<void>;
}

export function useAnswering(): Answering {
  const { error, setError, attempt } = useSender();
  async function answer(answers: { hold: string; answer: Answer }[]): Promise<void> {
    if (!(await attempt({ type: "answer", answers }))) return;
    // The button that had the focus is gone.
    setFollowing(true);
    reveal("input");
  }
  return { error, setError, answer };
}

export function declineWith(reason: string): Answer {
  return { kind: "decline", reason: reason.trim() || undefined };
}

interface ReasonProps {
  reason: string;
  onChange: (reason: string) => void;
  onEnter?: () => unknown;
}

export function ReasonInput({ reason, onChange, onEnter }: ReasonProps): JSX.Element {
  return (
    <input
      type="text"
      aria-label="Reason for declining"
      placeholder="Reason to decline (optional)"
      value={reason}
      onInput={({ currentTarget }) => onChange(currentTarget.value)}
      onKeyDown={(event) => {
        if (isPlainEnter(event)) onEnter?.();
      }}
    />
  );
}

const outcomes: Record<Repeat["outcome"], string> = {
  done: "and it took effect",
  failed: "and it failed, perhaps after taking effect",
  unknown: "and nobody knows whether it took effect",
  running: "and it is still running",
  "not-run": "but it did not run",
};

export function Repeats({ repeats }: { repeats: Repeat[] }): JSX.Element {
  return (
    <>
      {repeats.map(({ id, at, args, outcome, sameArgs }) => (
        <div key={id} class="repeat bad">
          <p>
            <Icon name="history" /> {sameArgs ? "The same call" : "Another call to this tool"} was sent on{" "}
            {new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })},{" "}
            {outcomes[outcome]}.
          </p>
          {!sameArgs && <pre>{showJson(args)}</pre>}
          {outcome === "unknown" && <Settle entry={id} />}
        </div>
      ))}
    </>
  );
}
