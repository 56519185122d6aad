// Bundles src/ into dist/. With --watch, does so again on every change.
import { chmodSync, cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { bundles, copies } from "./bundles.mjs";
import { ensureDependencies } from "./dependencies.mjs";
import { thirdPartyNotices } from "./notices.mjs";
import { root } from "./paths.mjs";
import { main, SetupError } from "./programs.mjs";

const builds = Object.entries(bundles).map(([name, { entry, ...options }]) => ({
  absWorkingDir: root,
  entryPoints: [entry],
  outfile: `dist/${name}.js`,
  assetNames: "[name]",
  bundle: true,
  minify: true,
  // Errors are shown and told apart by their class names.
  keepNames: true,
  sourcemap: true,
  metafile: true,
  ...options,
}));

await main(async () => {
  ensureDependencies();
  const esbuild = await import("esbuild");
  for (const [name, from] of Object.entries(copies)) cpSync(join(root, from), join(root, "dist", name));
  if (process.argv.includes("--watch")) {
    for (const build of builds) await (await esbuild.context({ ...build, logLevel: "info" })).watch();
    return;
  }
  const results = await Promise.allSettled(builds.map((build) => esbuild.build(build)));
  const failure = results.find(({ status }) => status === "rejected")?.reason;
  // esbuild has already printed its own errors.
  if (failure) throw failure.errors ? new SetupError("The build failed.") : failure;
  chmodSync(join(root, "dist", "cli.js"), 0o755);
  const shipped = [
    ...results.flatMap(({ value }) => Object.keys(value.metafile.inputs)),
    ...Object.values(copies),
  ];
  writeFileSync(join(root, "dist", "THIRD-PARTY-NOTICES.txt"), thirdPartyNotices(shipped));
});
