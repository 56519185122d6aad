// Vitest's global set-up. From one file, a worker starts in a third of the time that finding the SDK's modules takes.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";
import type { TestProject } from "vitest/node";
import { cache, root } from "../../dev/paths.mjs";
import { commandFlags, snapshot } from "./node-flags";

const sources = [
  "example/workers/orders.mjs",
  "example/workers/mail.mjs",
  "test/editor/lab-worker.mjs",
  "test/fixtures/modern-worker.mjs",
];

export async function setup(project: TestProject) {
  // Every project inherits this set-up, and once is enough.
  if (!project.isRootProject()) return;
  const empty = join(cache, "empty.js");
  mkdirSync(cache, { recursive: true });
  writeFileSync(empty, "");
  execFileSync(process.execPath, [...commandFlags, `--snapshot-blob=${snapshot}`, "--build-snapshot", empty]);
  await Promise.all(
    sources.map((source) =>
      build({
        // The lab worker is written to stand beside the example's.
        stdin: { contents: readFileSync(join(root, source)), resolveDir: join(root, "example/workers") },
        outfile: join(cache, "workers", basename(source)),
        bundle: true,
        minify: true,
        platform: "node",
        format: "esm",
        banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
      }),
    ),
  );
}
