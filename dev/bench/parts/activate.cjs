// Loads and activates the built extension, with a `vscode` that does nothing, so that only our own code is timed.
const Module = require("node:module");

const [extensionPath, folder] = process.argv.slice(2);
const known = {
  workspaceFolders: [{ uri: { scheme: "file", fsPath: folder } }],
  isTrusted: true,
  textDocuments: [],
  appRoot: folder,
  fsPath: folder,
  extensionPath,
  subscriptions: [],
  then: undefined,
};
const nothing = new Proxy(
  Object.defineProperty(function () {}, "name", { writable: true }),
  {
    get(_target, name) {
      if (name === "showErrorMessage") return (message) => console.error(message) ?? process.exit(1);
      if (name === Symbol.toPrimitive) return () => "";
      if (name === Symbol.iterator) return () => [].values();
      return name === "get" ? () => undefined : name in known ? known[name] : nothing;
    },
    set: () => true,
    apply: () => nothing,
    construct: () => nothing,
  },
);
// A bundle copies the module's own keys, so it has to have some.
const source = require("node:fs").readFileSync(require.resolve("@types/vscode/index.d.ts"), "utf8");
const names = Array.from(source.matchAll(/^\texport (?:class|enum|namespace|const) (\w+)/gm), ([, name]) => [
  name,
  nothing,
]);
const vscode = Object.fromEntries(names);
const load = Module._load;
Module._load = (request, ...rest) => (request === "vscode" ? vscode : load(request, ...rest));
// The extension host has loaded these long before.
for (const name of ["child_process", "crypto", "fs", "os", "util", "worker_threads"]) require(`node:${name}`);

const start = performance.now();
require(`${extensionPath}/dist/extension.js`).activate(nothing);
console.log(performance.now() - start);
process.exit();
