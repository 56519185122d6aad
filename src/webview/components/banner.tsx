import type { JSX } from "preact";
import { awaitsAcceptance } from "../../core/policy";
import { count } from "../../core/text";
import { send } from "../host";
import type { Surroundings } from "../protocol";
import { Button, Icon } from "./controls";
import { openPanel } from "./panel";

/** The most pressing thing that stands between the user and their workers. */
export function Banner({
  fault,
  trusted,
  acceptance,
  panel,
  heldElsewhere,
}: Surroundings): JSX.Element | null {
  if (heldElsewhere > 0) {
    const text = `${count(heldElsewhere, "call")} held in another chat.`;
    const goThere = (): unknown => send({ type: "review-elsewhere" });
    return <Strip tone="warning" icon="shield" text={text} action="Go There" onPress={goThere} />;
  }
  if (fault) {
    const showProblems = (): unknown => send({ type: "open", what: "problems" });
    return (
      <Strip
        tone="bad"
        icon="error"
        text="Nothing runs until the configuration is mended."
        action="Show Problems"
        onPress={showProblems}
      />
    );
  }
  if (panel === "acceptance" || acceptance.items.length === 0) return null;
  if (!trusted) {
    const text = "This folder is not trusted, so none of its workers can start.";
    const manageTrust = (): unknown => send({ type: "open", what: "trust" });
    return <Strip tone="warning" icon="lock" text={text} action="Manage Trust" onPress={manageTrust} />;
  }
  if (!awaitsAcceptance(acceptance)) return null;
  const text = "This workspace's configuration waits for you to accept it.";
  const review = (): unknown => openPanel("acceptance");
  return <Strip tone="warning" icon="shield" text={text} action="Review Configuration" onPress={review} />;
}

interface StripProps {
  tone: "warning" | "bad";
  icon: string;
  text: string;
  action: string;
  onPress: () => unknown;
}

function Strip({ tone, icon, text, action, onPress }: StripProps): JSX.Element {
  return (
    <aside class={`banner ${tone}`} aria-label="Needs your attention">
      <Icon name={icon} />
      <p>
        {text}{" "}
        <Button look="link" onPress={onPress}>
          {action}
        </Button>
      </p>
    </aside>
  );
}
