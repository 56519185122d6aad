// What goes into dist/.

// jsonc-parser's `main` is a UMD file whose requires esbuild cannot follow: bundled, it crashes on load.
const node = {
  platform: "node",
  format: "cjs",
  target: "node20",
  mainFields: ["module", "main"],
  // `require` is quicker, and a bundle that system/bundle.ts has loaded has no `import()`.
  supported: { "dynamic-import": false },
};
// VS Code logs a complaint when an extension looks at `navigator`, as libraries do to find a browser.
const inEditor = { ...node, define: { navigator: "undefined" } };
const browser = { platform: "browser", format: "iife", target: "es2023", loader: { ".ttf": "file" } };
// Inside QuickJS there is neither Node nor a browser.
const guest = { platform: "neutral", target: "es2023", mainFields: ["main"], sourcemap: false };

// Each of these gets a file of its own, so that starting up does not have to parse it.
const libraries = {
  "@marcbachmann/cel-js": "lib-cel",
  "@modelcontextprotocol/client": "lib-mcp",
  "image-meta": "lib-image-meta",
  "jpeg-js": "lib-jpeg",
  "libpg-query/wasm/libpg-query.js": "lib-sql",
  minisearch: "lib-search",
  pg: "lib-pg",
  pngjs: "lib-png",
  re2js: "lib-re2",
  "smol-toml": "lib-toml",
  unbash: "lib-bash",
  undici: "lib-undici",
};
const withoutLibraries = {
  name: "libraries",
  setup(build) {
    const filter = new RegExp(`^(${Object.keys(libraries).join("|")})$`);
    build.onResolve({ filter }, ({ path }) => ({ path: `./${libraries[path]}.js`, external: true }));
    build.onResolve({ filter: /\/libpg-query\.wasm$/ }, () => ({ path: "./sql.wasm", external: true }));
    build.onResolve({ filter: /\/serve\/server$/ }, () => ({ path: "./serve.js", external: true }));
    build.onResolve({ filter: /^\.\/host-proxy$/ }, () => ({ path: "./host-proxy.js", external: true }));
  },
};
// The MCP SDK imports a large validator that Holdfast replaces.
const withoutValidator = {
  name: "validator",
  setup(build) {
    const contents =
      "export const CORS_IS_POSSIBLE = false, DefaultJsonSchemaValidator = undefined, process = globalThis.process;";
    const filter = /^@modelcontextprotocol\/(client|server)\/_shims$/;
    build.onResolve({ filter }, ({ path }) => ({ path, namespace: "shims" }));
    build.onLoad({ filter: /./, namespace: "shims" }, () => ({ contents }));
  },
};
// Otherwise each file that imports `vscode` gets a copy of its several hundred members.
const withOneVscode = {
  name: "vscode",
  setup(build) {
    build.onResolve({ filter: /^vscode$/ }, ({ path, namespace }) =>
      namespace === "editor" ? { path, external: true } : { path, namespace: "editor" },
    );
    build.onLoad({ filter: /./, namespace: "editor" }, () => ({ contents: 'export * from "vscode";' }));
  },
};

// At start-up, keeping names costs a call for every function, and a `\p{…}` literal is compiled even if unused.
const frontEnd = {
  plugins: [withoutLibraries],
  keepNames: false,
  legalComments: "none",
  supported: { ...node.supported, "regexp-unicode-property-escapes": false },
};

/** esbuild's options, by the bundle's name. */
export const bundles = {
  // These two only load the next two, with the code that was compiled for them before.
  extension: { entry: "src/extension.ts", ...node },
  cli: { entry: "src/cli.ts", ...node, banner: { js: "#!/usr/bin/env node" } },
  "extension-main": {
    entry: "src/editor/activation.ts",
    ...inEditor,
    ...frontEnd,
    plugins: [withoutLibraries, withOneVscode],
  },
  "cli-main": { entry: "src/cli/main.ts", ...node, ...frontEnd },
  serve: {
    entry: "src/serve/server.ts",
    ...node,
    ...frontEnd,
    plugins: [withoutLibraries, withoutValidator],
  },
  webview: { entry: "src/webview/main.tsx", ...browser },
  ...Object.fromEntries(
    Object.entries(libraries).map(([entry, name]) => [
      name,
      { entry, ...inEditor, plugins: [withoutValidator] },
    ]),
  ),
  "script-thread": { entry: "src/scripts/sandbox/thread.ts", ...node },
  "script-compiler": { entry: "src/scripts/files/compiler.ts", ...node },
  "script-runtime": { entry: "src/scripts/guest/runtime.ts", ...guest, format: "esm" },
  "script-url": {
    entry: "src/scripts/guest/url.ts",
    ...guest,
    format: "iife",
    // core-js looks for a URL of the engine's own, which would load this bundle again.
    banner: { js: "delete globalThis.URL; delete globalThis.URLSearchParams;" },
  },
  // Both `holdfast` and `holdfast/testing`, for a user's own test runner.
  holdfast: { entry: "src/scripts/api/fakes.ts", ...node, minify: false },
  "host-proxy": { entry: "src/workspace/shell/host-proxy.ts", ...inEditor },
  relay: { entry: "src/workspace/shell/relay.ts", ...node },
  "stamps-thread": { entry: "src/workspace/undo/stamps-thread.ts", ...node },
  confine: {
    entry: "src/workspace/shell/confine.ts",
    ...node,
    plugins: [withoutLibraries],
    // The sandbox library is an ES module that asks where it is as it loads.
    define: { "import.meta.url": "importMetaUrl" },
    banner: { js: 'const importMetaUrl = require("node:url").pathToFileURL(__filename).href;' },
  },
};

const quickjs = "node_modules/quickjs-wasi";
const seccomp = "node_modules/@anthropic-ai/sandbox-runtime/vendor/seccomp";

/** Files that ship as they are, by their name in dist/. */
export const copies = {
  "LICENSE.txt": "docs/LICENSE.txt",
  "quickjs.wasm": `${quickjs}/quickjs.wasm`,
  "quickjs-encoding.wasm": `${quickjs}/extensions/encoding/encoding.so`,
  "quickjs-structured-clone.wasm": `${quickjs}/extensions/structured-clone/structured-clone.so`,
  "sql.wasm": "node_modules/libpg-query/wasm/libpg-query.wasm",
  "apply-seccomp-x64": `${seccomp}/x64/apply-seccomp`,
  "apply-seccomp-arm64": `${seccomp}/arm64/apply-seccomp`,
  "holdfast.d.ts": "src/scripts/api/holdfast.d.ts",
  "testing.d.ts": "src/scripts/api/testing.d.ts",
  // Under its real ending, it would clash with the globals that Holdfast itself is checked against.
  "script-globals.d.ts": "src/scripts/api/globals.d.txt",
};
