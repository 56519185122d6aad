import type { Tool } from "../core/tool";

/** These tools touch nothing outside their run, so they count as reads, but they keep their order. */
export const runStorage: Pick<Tool, "effect" | "lane"> = {
  effect: "read",
  lane: { name: "notes", exclusive: true },
};

/** Code points, so that an emoji counts once. */
export function characters(text: string): number {
  return Array.from(text).length;
}
