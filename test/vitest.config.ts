import { statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { nodeFlags } from "./support/node-flags";

// Vite warns that this file is a module in a CommonJS package, which the extension has to be.
process.env.VITE_CONFIG_NATIVE_IGNORE_WARNING = "true";

const editorTests = "test/editor/**/*.test.ts";
const pageTests = "test/page/*.test.ts";
/** These change what a whole process shares, such as its clock or a module's state, or measure memory. */
const isolatedTests = [
  "test/models/connection.test.ts",
  "test/scripts/surface.test.ts",
  "test/workers/long-silence.test.ts",
  "test/workspace/shell.test.ts",
];

/**
 * Vitest ends a shared process when the next file cannot use it, so the files that need their own go first.
 * An editor nearly fills a small machine, so those start apart. The smallest files come last, to fill the gaps.
 */
class OwnProcessesFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const of = (name: string) =>
      files
        .filter(({ project }) => project.name === name)
        .sort((a, b) => a.moduleId.localeCompare(b.moduleId));
    const size = ({ moduleId }: TestSpecification) => statSync(moduleId).size;
    const [editors, own] = [of("editor"), of("isolated")];
    const gap = Math.ceil(own.length / editors.length) + 1;
    for (const [index, file] of editors.entries()) own.splice(index * gap, 0, file);
    return [...own, ...["page", "node"].flatMap((name) => of(name).sort((a, b) => size(b) - size(a)))];
  }
}

export default defineConfig({
  root: fileURLToPath(new URL("..", import.meta.url)),
  test: {
    // Most tests wait for other processes part of the time, so three keep two cores busy.
    maxWorkers: 3,
    execArgv: nodeFlags,
    globalSetup: ["test/support/bundle-workers.ts", "test/support/bin.ts"],
    sequence: { sequencer: OwnProcessesFirst },
    testTimeout: 60_000,
    hookTimeout: 30_000,
    expect: { poll: { timeout: 20_000 } },
    projects: [
      {
        extends: true,
        test: {
          name: "editor",
          include: [editorTests],
          // Focus and timing in a browser are not ours to control. A test that needs its second try says so in the report.
          retry: 1,
          testTimeout: 180_000,
          hookTimeout: 240_000,
          expect: { poll: { interval: 100 } },
        },
      },
      // Files share a process and its browser. They are apart from the rest, which Playwright's hooks would slow.
      { extends: true, test: { name: "page", include: [pageTests], isolate: false } },
      { extends: true, test: { name: "isolated", include: isolatedTests } },
      {
        extends: true,
        test: {
          name: "node",
          include: ["test/**/*.test.ts"],
          exclude: [editorTests, pageTests, ...isolatedTests],
          // Loading the product and its libraries again would cost each file about a second.
          isolate: false,
        },
      },
    ],
  },
});
