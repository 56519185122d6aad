import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { send } from "../host";
import { reveal, setFollowing, showFromTop } from "../navigation";
import type { Panel as PanelName } from "../protocol";
import { Button, Icon, isComposing } from "./controls";

export function Panel({ title, children }: { title: string; children: ComponentChildren }): JSX.Element {
  const element = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    if (element.current) showFromTop(element.current);
    return () => setFollowing(true);
  }, []);
  return (
    <section
      ref={element}
      class="card panel"
      aria-label={title}
      data-landmark="panel"
      tabIndex={-1}
      onKeyDown={(event) => {
        if (event.key === "Escape" && !isComposing(event)) void closePanel();
      }}
    >
      <header>
        <h2>{title}</h2>
        <Button look="icon" label="Close" onPress={closePanel}>
          <Icon name="close" />
        </Button>
      </header>
      {children}
    </section>
  );
}

export async function openPanel(panel: PanelName): Promise<void> {
  await send({ type: "show-panel", panel });
  reveal("panel");
}

export async function closePanel(): Promise<void> {
  await send({ type: "show-panel" });
  reveal("input");
}
