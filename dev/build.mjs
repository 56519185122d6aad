// Bundles src/ into dist/. With --watch, does so again on every change.
import { chmodSync, cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as scripts from "./build-scripts.mjs";
import * as shell from "./build-shell.mjs";
import { ensureDependencies } from "./dependencies.mjs";
import { thirdPartyNotices } from "./notices.mjs";
import { root } from "./paths.mjs";
import { main, SetupError } from "./programs.mjs";

// jsonc-parser's `main` is a UMD file whose requires esbuild cannot follow: bundled, it crashes on load.
const node = { platform: "node", format: "cjs", target: "node20", mainFields: ["module", "main"] };
const browser = { platform: "browser", format: "iife", target: "es2023", loader: { ".ttf": "file" } };

// Each of these gets a file of its own, so that starting up does not have to parse it.
const libraries = {
  "@anthropic-ai/sdk": "lib-anthropic",
  "openai/client": "lib-openai",
  undici: "lib-undici",
};
const withoutLibraries = {
  name: "libraries",
  setup(build) {
    const filter = new RegExp(`^(${Object.keys(libraries).join("|")})$`);
    build.onResolve({ filter }, ({ path }) => ({ path: `./${libraries[path]}.js`, external: true }));
  },
};

// VS Code logs a complaint when an extension looks at `navigator`, as libraries do to find a browser.
const inEditor = { ...node, define: { navigator: "undefined" } };

const executable = {
  banner: { js: "#!/usr/bin/env node" },
  plugins: [withoutLibraries, { name: "executable", setup: makeExecutable }],
};

const bundles = {
  extension: { entry: "src/extension.ts", ...inEditor, external: ["vscode"], plugins: [withoutLibraries] },
  cli: { entry: "src/cli/main.ts", ...node, ...executable },
  webview: { entry: "src/webview/main.tsx", ...browser },
  ...Object.fromEntries(Object.entries(libraries).map(([entry, name]) => [name, { entry, ...inEditor }])),
  ...scripts.bundles(node),
  ...shell.bundles(node),
};

// Files that ship as they are, by their name in dist/.
const copies = { "LICENSE.txt": "docs/LICENSE.txt", ...scripts.copies, ...shell.copies };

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

function makeExecutable(build) {
  build.onEnd(({ errors }) => {
    if (errors.length === 0) chmodSync(join(root, build.initialOptions.outfile), 0o755);
  });
}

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
  const shipped = [
    ...results.flatMap(({ value }) => Object.keys(value.metafile.inputs)),
    ...Object.values(copies),
  ];
  writeFileSync(join(root, "dist", "THIRD-PARTY-NOTICES.txt"), thirdPartyNotices(shipped));
});
