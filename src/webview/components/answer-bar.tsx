import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { setFollowing } from "../navigation";
import { Icon } from "./controls";

/** A card's buttons, which stay in view however tall it is. While they cover the rest of the card, they say so. */
export function AnswerBar({ children }: { children: ComponentChildren }): JSX.Element {
  const end = useRef<HTMLDivElement>(null);
  const [isStuck, setStuck] = useState(false);
  const scroller = (): HTMLElement | null | undefined => end.current?.closest("main");
  useLayoutEffect(() => {
    // The margin makes all that has been scrolled past count as seen.
    const observer = new IntersectionObserver((changes) => setStuck(!changes.at(-1)!.isIntersecting), {
      root: scroller(),
      rootMargin: "10000000px 0px 0px",
    });
    observer.observe(end.current!);
    return () => observer.disconnect();
  }, []);

  function turnPage(): void {
    const main = scroller();
    setFollowing(false);
    main?.scrollBy({ top: main.clientHeight * 0.6 });
  }

  return (
    <>
      <div class={isStuck ? "answer-bar stuck" : "answer-bar"}>
        {isStuck && (
          <button type="button" class="more" onClick={turnPage}>
            <Icon name="chevron-down" /> More below
          </button>
        )}
        {children}
      </div>
      <div ref={end} class="answer-bar-end" />
    </>
  );
}
