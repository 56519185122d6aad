import { fileURLToPath } from "node:url";

/**
 * Nearly every process here is too short-lived to repay what V8 does in the background for a long life:
 * compiling the sandbox's WebAssembly ahead, optimising code that is only warm,
 * and collecting garbage often and on other threads.
 */
export const nodeFlags = [
  "--wasm-lazy-compilation",
  "--no-wasm-dynamic-tiering",
  "--no-wasm-tier-up",
  "--min-semi-space-size=16",
  "--single-threaded-gc",
  // Node refuses a flag that it does not know, and this one differs between versions.
  ...(process.versions.node.startsWith("20.") ? ["--interrupt-budget=2000000"] : []),
];

/** A command line lives for a second or so, and repays neither an optimising compiler nor hashing every string anew. */
export const commandFlags = [...nodeFlags, "--no-opt", "--hash-seed=1", "--no-rehash-snapshot"];

export const snapshot = fileURLToPath(new URL("../../.cache/node.blob", import.meta.url));
