// What a guard's functions may return, in the sandbox and under `holdfast/testing` alike. Null stands for nothing.

export function readReason(reason: unknown): string | undefined {
  if (reason === null) return undefined;
  if (typeof reason === "string" && reason.trim()) return reason;
  // Nobody can tell whether `false` or `true` was meant to let the call through.
  throw new Error("check must return a reason to reject the call, or nothing.");
}

export function readLine(line: unknown): string | undefined {
  if (line === null || typeof line === "string") return line ?? undefined;
  throw new Error("describe must return a line of text, or nothing.");
}
