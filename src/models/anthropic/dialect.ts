/**
 * Whether the whole API can be counted on. Other servers take the same requests and silently ignore
 * much of them. The address says nothing, since Claude is often reached through a gateway.
 */
export function isClaude(model: string): boolean {
  return model.startsWith("claude-");
}

/** Claude's models accept each other's thinking, so theirs carries no name. */
export function sealerOf(model: string): string | undefined {
  return isClaude(model) ? undefined : `anthropic/${model}`;
}
