// What confines a command: a small program around the sandbox library, and Linux's socket filter.
const vendor = "node_modules/@anthropic-ai/sandbox-runtime/vendor";

export const bundles = (node) => ({
  confine: {
    entry: "src/workspace/shell/confine.ts",
    ...node,
    // The library is an ES module that asks where it is as it loads.
    define: { "import.meta.url": "importMetaUrl" },
    banner: { js: 'const importMetaUrl = require("node:url").pathToFileURL(__filename).href;' },
  },
});

export const copies = Object.fromEntries(
  ["x64", "arm64"].map((arch) => [`apply-seccomp-${arch}`, `${vendor}/seccomp/${arch}/apply-seccomp`]),
);
