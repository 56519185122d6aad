// Opens a chat that a search has found at the place where it was found.
import { send } from "./host";
import { jumpTo, setFollowing } from "./navigation";

/** Goes to the first word of the query, as the history's extract does, or else to the end. */
export async function showMatch(query: string): Promise<void> {
  CSS.highlights.delete("match");
  const word = /\S+/.exec(query.toLowerCase())?.[0];
  if (!word) return jumpTo("end");
  await send({ type: "turn", to: { word } });
  const match = findWord(word) ?? (await findSetAside(word));
  if (!match) return jumpTo("end");
  CSS.highlights.set("match", new Highlight(match));
  const scroller = document.querySelector("main")!;
  scroller.scrollTop += match.getBoundingClientRect().top - scroller.clientHeight / 3;
  setFollowing(false);
}

async function findSetAside(word: string): Promise<Range | undefined> {
  const folded = document.querySelectorAll<HTMLElement>('.runs > .fold > [aria-expanded="false"]');
  for (const button of Array.from(folded)) {
    button.click();
    await new Promise((drawn) => setTimeout(drawn));
    const match = findWord(word);
    if (match) return match;
    button.click();
  }
  return undefined;
}

function findWord(word: string): Range | undefined {
  for (const message of Array.from(document.querySelectorAll(".request > p, .prose"))) {
    const texts = document.createTreeWalker(message, NodeFilter.SHOW_TEXT);
    for (let node = texts.nextNode(); node; node = texts.nextNode()) {
      const text = node.textContent ?? "";
      const at = text.toLowerCase().indexOf(word);
      if (at < 0) continue;
      const range = new Range();
      // A few letters grow longer in lower case.
      range.setStart(node, Math.min(at, text.length));
      range.setEnd(node, Math.min(at + word.length, text.length));
      return range;
    }
  }
  return undefined;
}
