import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { setFollowing } from "../navigation";
import { Icon } from "./controls";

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
