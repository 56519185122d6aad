// What the API can tell about its own earlier replies: which thinking it signed, and which turns it paused.
import { createHash } from "node:crypto";
import { stringify } from "safe-stable-stringify";
import { blocksOf, isThinking, referencedTools, refuseIf, type Prompt } from "./model-server-request";

type AnyBlock = { type: string; thinking?: string; signature?: string; data?: string };

export class Memory {
  /** A list for each thought, since a test may fix one signature and use it twice. */
  private readonly signed = new Map<string, { prefix: string; previous: string | undefined }[]>();
  private readonly paused = new Set<string>();

  remember(prompt: Prompt, reply: AnyBlock[], stop: string): void {
    const prefix = prefixesOf(prompt)(prompt.messages.length);
    let previous = blocksOf(prompt.messages).filter(isThinking).map(identify).at(-1);
    for (const thought of reply.filter(isThinking).map(identify)) {
      this.signed.set(thought, [...(this.signed.get(thought) ?? []), { prefix, previous }]);
      previous = thought;
    }
    if (stop === "pause_turn") this.paused.add(prefix);
  }

  checkThinking(prompt: Prompt): void {
    const prefixOf = prefixesOf(prompt);
    let previous: string | undefined;
    for (const [index, message] of prompt.messages.entries()) {
      for (const thought of blocksOf([message]).filter(isThinking).map(identify)) {
        const issued = this.signed.get(thought) ?? [];
        refuseIf(issued.length === 0, `messages.${index}: invalid signature in a thinking block`);
        const prefix = prefixOf(index);
        const bound = issued.filter((each) => each.prefix === prefix);
        refuseIf(bound.length === 0, `messages.${index}: thinking is bound to a different conversation`);
        // The oldest thoughts may be dropped, so the first one kept can follow anything.
        const follows = previous === undefined || bound.some((each) => each.previous === previous);
        refuseIf(!follows, `messages.${index}: there is a gap in the sequence of thinking blocks`);
        previous = thought;
      }
    }
  }

  checkEnding(prompt: Prompt): void {
    if (prompt.messages.at(-1)?.role !== "assistant") return;
    const resumes = this.paused.has(prefixesOf(prompt)(prompt.messages.length));
    refuseIf(!resumes, "the conversation cannot end with an assistant message");
  }
}

function identify({ thinking, signature, data }: AnyBlock): string {
  return JSON.stringify([thinking, signature, data]);
}

const digest = (part: unknown) => createHash("sha256").update(stringify(part)!).digest("hex");
const uncached = (part: object) => ({ ...part, cache_control: undefined });

/** Digests all that came before the assistant turn at an index, except what a client is free to change. */
function prefixesOf({ system, tools, messages }: Prompt): (index: number) => string {
  // Each part is digested once, however many thoughts follow it.
  const digests = new Map<object, string>();
  const once = (part: object) => digests.get(part) ?? digests.set(part, digest(uncached(part))).get(part);
  return (index) => {
    const turnStart = messages.slice(0, index).findLastIndex(({ role }) => role !== "assistant") + 1;
    const earlier = messages.slice(0, turnStart);
    const referenced = new Set(referencedTools(earlier));
    return digest([
      system.map(once),
      tools.filter((tool) => !tool.defer_loading || referenced.has(tool.name)).map(once),
      earlier.flatMap(({ role, content }) =>
        content.filter((block) => !isThinking(block)).map((block) => `${role} ${once(block)}`),
      ),
    ]);
  };
}
