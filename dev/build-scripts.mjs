// What scripts need in dist/, besides the code that is part of the extension and the command line.

// Runs inside QuickJS, where there is neither Node nor a browser.
const guest = { platform: "neutral", target: "es2023", mainFields: ["main"], sourcemap: false };

export const bundles = (node) => ({
  "script-thread": { entry: "src/scripts/sandbox/thread.ts", ...node },
  "script-compiler": { entry: "src/scripts/files/compiler.ts", ...node },
  "script-runtime": { entry: "src/scripts/guest/runtime.ts", ...guest, format: "esm" },
  // core-js looks for a URL of the engine's own, which would load this bundle again.
  "script-url": { entry: "src/scripts/guest/url.ts", ...guest, format: "iife", banner: { js: forgetUrl } },
  // Both `holdfast` and `holdfast/testing`, for a user's own test runner.
  holdfast: { entry: "src/scripts/api/fakes.ts", ...node, minify: false },
});

const forgetUrl = "delete globalThis.URL; delete globalThis.URLSearchParams;";
const quickjs = "node_modules/quickjs-wasi";

export const copies = {
  "quickjs.wasm": `${quickjs}/quickjs.wasm`,
  "quickjs-encoding.wasm": `${quickjs}/extensions/encoding/encoding.so`,
  "quickjs-structured-clone.wasm": `${quickjs}/extensions/structured-clone/structured-clone.so`,
  "holdfast.d.ts": "src/scripts/api/holdfast.d.ts",
  "testing.d.ts": "src/scripts/api/testing.d.ts",
  // Under its real ending, it would clash with the globals that Holdfast itself is checked against.
  "script-globals.d.ts": "src/scripts/api/globals.d.txt",
};
