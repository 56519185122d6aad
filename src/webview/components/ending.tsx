import type { JSX } from "preact";
import type { RunEnding } from "../../core/events";
import { withoutControls } from "../../core/text";
import { canResume, type RunView } from "../../core/view";
import { send } from "../host";
import { reveal, setFollowing } from "../navigation";
import { Button, Icon, Refusal, useSender } from "./controls";

const looks = {
  stopped: { icon: "debug-stop", tone: "quiet", title: "Stopped", action: "Resume" },
  paused: { icon: "debug-pause", tone: "warning", title: "Paused", action: "Continue" },
  interrupted: { icon: "debug-disconnect", tone: "warning", title: "Interrupted", action: "Resume" },
  failed: { icon: "error", tone: "bad", title: "Failed", action: "Retry" },
};

interface EndingProps {
  run: RunView;
  ending: RunEnding;
  isLatest: boolean;
}

/** Why a run ended early, and the way on from there. */
export function Ending({
  run,
  ending: { status, message, failure },
  isLatest,
}: EndingProps): JSX.Element | null {
  const { error, attempt } = useSender();
  if (status === "finished") return null;
  const { icon, tone, title, action } = looks[status];
  const needsKey = failure === "no-key" || failure === "bad-key";

  async function resume(): Promise<void> {
    setFollowing(true);
    if (await attempt({ type: "resume" })) reveal("input");
  }

  return (
    <div class={`card ending ${tone}`} role="group" aria-label={title}>
      <header>
        <Icon name={icon} />
        <h3>{title}</h3>
      </header>
      {message && <p>{withoutControls(message)}</p>}
      <Refusal error={error} />
      {isLatest && canResume(run) && (
        <div class="actions">
          {needsKey && (
            <Button look="primary" onPress={() => send({ type: "open", what: "api-key" })}>
              Set API Key
            </Button>
          )}
          {failure === "unreachable" && (
            <Button onPress={() => send({ type: "open", what: "provider" })}>Change Provider</Button>
          )}
          <Button look={needsKey || status === "stopped" ? "secondary" : "primary"} onPress={resume}>
            {action}
          </Button>
        </div>
      )}
    </div>
  );
}
