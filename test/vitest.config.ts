import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

// Vite warns that this file is a module in a CommonJS package, which the extension has to be.
process.env.VITE_CONFIG_NATIVE_IGNORE_WARNING = "true";

const editorTests = "test/editor/**/*.test.ts";

export default defineConfig({
  root: fileURLToPath(new URL("..", import.meta.url)),
  test: {
    projects: [
      {
        extends: true,
        test: {
          name: "node",
          include: ["test/**/*.test.ts"],
          exclude: [editorTests],
          // Many of these start real worker processes.
          testTimeout: 60_000,
          hookTimeout: 30_000,
          sequence: { groupOrder: 0 },
          maxWorkers: 2,
        },
      },
      {
        extends: true,
        test: {
          name: "editor",
          include: [editorTests],
          // An editor and a browser fill a small machine, so these run last and one at a time.
          fileParallelism: false,
          // Focus and timing in a browser are not ours to control. A test that needs its second try says so in the report.
          retry: 1,
          testTimeout: 180_000,
          hookTimeout: 240_000,
          expect: { poll: { timeout: 20_000, interval: 100 } },
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
