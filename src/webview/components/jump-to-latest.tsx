import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { send } from "../host";
import { isFollowing, jumpTo, reveal } from "../navigation";
import { Button } from "./controls";

/** How much of the conversation may lie below the view before the way down is offered. */
const slack = 80;

export function JumpToLatest({ hasLater }: { hasLater: boolean }): JSX.Element | null {
  const [isAway, setAway] = useState(false);
  useEffect(() => {
    const scroller = document.querySelector("main")!;
    const measure = (): void =>
      setAway(!isFollowing() && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight > slack);
    const observer = new ResizeObserver(measure);
    observer.observe(scroller.firstElementChild!);
    scroller.addEventListener("scroll", measure);
    return () => {
      observer.disconnect();
      scroller.removeEventListener("scroll", measure);
    };
  }, []);
  if (!isAway && !hasLater) return null;

  async function jump(): Promise<void> {
    if (hasLater) await send({ type: "turn", to: "latest" });
    jumpTo("end");
    reveal("input");
  }

  return (
    <div class="jump-to-latest">
      <Button icon="arrow-down" label="Jump to the latest" onPress={jump} />
    </div>
  );
}
