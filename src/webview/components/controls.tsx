// The small components and hooks that several parts of the page use.
import { createContext, type ComponentChildren, type JSX } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Settlement } from "../../core/ledger";
import { withoutControls } from "../../core/text";
import type { Content } from "../../core/tool";
import { send } from "../host";
import { setFollowing } from "../navigation";
import type { OpenTarget, UserIntent } from "../protocol";

export function Icon({ name }: { name: string }): JSX.Element {
  return <span class={`codicon codicon-${name}`} aria-hidden="true" />;
}

interface ButtonProps {
  look?: "primary" | "secondary" | "link";
  /** Shown in place of any text. */
  icon?: string;
  /** Names a button that shows only an icon. */
  label?: string;
  disabled?: boolean;
  /** Ignores presses for now, but unlike a disabled button keeps the focus. */
  isPaused?: boolean;
  expanded?: boolean;
  onPress: () => unknown;
  children?: ComponentChildren;
}

export function Button(props: ButtonProps): JSX.Element {
  const { look = "secondary", icon, label, disabled, isPaused, expanded, onPress, children } = props;
  return (
    <button
      type="button"
      class={icon ? "icon" : look}
      title={label}
      aria-label={label}
      aria-expanded={expanded}
      disabled={disabled}
      aria-disabled={isPaused || undefined}
      // The second half of a double click could land on a card that has just taken this one's place.
      onClick={({ detail }) => {
        if (detail <= 1 && !isPaused) onPress();
      }}
    >
      {icon ? <Icon name={icon} /> : children}
    </button>
  );
}

/** A link to something that the editor itself shows. */
export function OpenLink({ what, children }: { what: OpenTarget; children: string }): JSX.Element {
  return (
    <Button look="link" onPress={() => send({ type: "open", what })}>
      {children}
    </Button>
  );
}

export function Refusal({ error }: { error: string | undefined }): JSX.Element | null {
  if (!error) return null;
  return (
    <p class="refusal" role="alert">
      {withoutControls(error)}
    </p>
  );
}

/** Whether the configuration cannot be read. */
export const IsConfigFaulty = createContext(false);

export interface IntentSender {
  error: string | undefined;
  setError: (error: string | undefined) => void;
  /** Resolves to whether the intent was carried out. */
  attempt: (intent: UserIntent) => Promise<boolean>;
}

/** Sends one intent at a time, and keeps the reason if it is refused. */
export function useSender(): IntentSender {
  const [error, setError] = useState<string>();
  const busy = useRef(false);
  const isFaulty = useContext(IsConfigFaulty);
  // What a faulty configuration refused may be tried again once it is mended.
  useLayoutEffect(() => (isFaulty ? () => setError(undefined) : undefined), [isFaulty]);
  async function attempt(intent: UserIntent): Promise<boolean> {
    if (busy.current) return false;
    busy.current = true;
    const refusal = await send(intent);
    busy.current = false;
    setError(refusal);
    return refusal === undefined;
  }
  return { error, setError, attempt };
}

/** While an input method composes text, keys only choose a word. Safari marks that by key code alone. */
export function isComposing(event: KeyboardEvent): boolean {
  return event.isComposing || event.keyCode === 229;
}

export function isPlainEnter(event: KeyboardEvent): boolean {
  return event.key === "Enter" && !event.shiftKey && !isComposing(event);
}

interface FoldProps {
  label: string;
  detail?: string;
  /** Called only while the fold is open, so what it hides costs nothing. */
  children: () => ComponentChildren;
}

export function Fold({ label, detail, children }: FoldProps): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  function toggle(): void {
    setFollowing(false);
    setOpen(!isOpen);
  }
  return (
    <div class="fold">
      <button type="button" aria-expanded={isOpen} onClick={toggle}>
        <Icon name={isOpen ? "chevron-down" : "chevron-right"} />
        <span>
          {label} {detail && <span class="muted">{detail}</span>}
        </span>
      </button>
      {isOpen && <div class="folded">{children()}</div>}
    </div>
  );
}

/** The images among some content. */
export function Pictures({ content, alt }: { content: Content[]; alt: string }): JSX.Element[] {
  return content.flatMap((part, index) =>
    part.type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(part.mediaType) ? (
      <img key={index} alt={alt} src={`data:${part.mediaType};base64,${part.data}`} />
    ) : (
      []
    ),
  );
}

/** Records what the user found out about a write whose outcome is unknown, or corrects what they said. */
export function Settle({ entry, settled }: { entry: string; settled?: Settlement }): JSX.Element {
  const { error, attempt } = useSender();
  const settle = (outcome: Settlement) => (): unknown => attempt({ type: "settle", entry, outcome });
  return (
    <>
      <div class="actions">
        {settled ? (
          <Button key="correct" look="link" onPress={settle(settled === "done" ? "not-run" : "done")}>
            {settled === "done" ? "Correct this: it did not happen" : "Correct this: it happened"}
          </Button>
        ) : (
          <>
            <Button onPress={settle("done")}>It happened</Button>
            <Button onPress={settle("not-run")}>It did not</Button>
          </>
        )}
      </div>
      <Refusal error={error} />
    </>
  );
}
