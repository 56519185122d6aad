import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Emitter } from "../../core/emitter";
import { count } from "../../core/text";
import { send } from "../host";
import { reveal, setFollowing } from "../navigation";
import type { Surroundings } from "../protocol";
import { Button, Icon, isPlainEnter, Refusal, useSender } from "./controls";

const suggestions = new Emitter<string>();

/** Puts text in the input for the user to finish. */
export function suggest(text: string): void {
  suggestions.fire(text);
  reveal("input");
}

interface ComposerProps {
  runningHere: boolean;
  surroundings: Surroundings;
}

export function Composer({
  runningHere,
  surroundings: { model, hasKey, workers },
}: ComposerProps): JSX.Element {
  const [draft, setDraft] = useState("");
  const { error, setError, attempt } = useSender();
  useEffect(() => suggestions.on(setDraft), []);
  useEffect(() => setError(undefined), [runningHere]);

  async function submit(text: string): Promise<void> {
    if (!text.trim()) return;
    setFollowing(true);
    // The draft is cleared only once it is accepted, and whatever was typed meanwhile stays.
    if (await attempt({ type: "submit", text })) {
      setDraft((now) => (now.startsWith(text) ? now.slice(text.length) : now));
    }
  }

  const connected = workers.filter(({ state }) => state === "connected").length;
  return (
    <footer>
      <Refusal error={error} />
      <div class="composer">
        <textarea
          aria-label="Message"
          data-landmark="input"
          placeholder={hasKey ? "Ask Holdfast to do something" : "Try /workers or /call"}
          rows={2}
          value={draft}
          onInput={({ currentTarget }) => {
            setDraft(currentTarget.value);
            setError(undefined);
          }}
          onKeyDown={(event) => {
            if (!isPlainEnter(event)) return;
            event.preventDefault();
            void submit(event.currentTarget.value);
          }}
        />
        <div class="composer-bar">
          <Button look="link" onPress={() => send({ type: "open", what: hasKey ? "settings" : "api-key" })}>
            {hasKey ? model : "No API key"}
          </Button>
          <Button look="link" onPress={() => send({ type: "show-panel", panel: "workers" })}>
            {connected < workers.length && `${connected} of `}
            {count(workers.length, "worker")}
          </Button>
          {runningHere ? (
            <Button
              key="stop"
              look="icon"
              label="Stop"
              onPress={() => send({ type: "stop" }).then(() => reveal("input"))}
            >
              <Icon name="debug-stop" />
            </Button>
          ) : (
            <Button
              key="send"
              look="icon"
              label="Send"
              disabled={!draft.trim()}
              onPress={() => submit(draft).then(() => reveal("input"))}
            >
              <Icon name="arrow-up" />
            </Button>
          )}
        </div>
      </div>
    </footer>
  );
}
