// Preloaded into the hundreds of command lines that the tests start, so that none compiles the bundles again.
// Run as a program, with the same flags as they have, it does the compiling, and makes the snapshot for cli.ts.
const { existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } = require("node:fs");
const { createRequire, wrap } = require("node:module");
const path = require("node:path");
const { Script } = require("node:vm");

const dist = path.join(__dirname, "../../dist");
const folder = path.join(dist, "../.cache/compiled");
const bundles = [
  "cli.js",
  "lib-anthropic.js",
  "lib-mcp.js",
  "lib-undici.js",
  "script-compiler.js",
  "serve.js",
];

// V8 would take the code of any source of the same length.
const keptFor = (file) => path.join(folder, `${path.basename(file)}-${statSync(file).mtimeMs}`);
const compile = (filename, cachedData) =>
  new Script(wrap(readFileSync(filename, "utf8").replace(/^#!/, "//")), { filename, cachedData });

if (require.main === module) {
  const { execFileSync } = require("node:child_process");
  const { setFlagsFromString } = require("node:v8");
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  writeFileSync(path.join(folder, "empty.js"), "");
  const snapshot = ["--snapshot-blob=node.blob", "--build-snapshot", "empty.js"];
  execFileSync(process.execPath, [...process.execArgv, ...snapshot], { cwd: folder });
  for (const file of bundles.map((name) => path.join(dist, name)).filter(existsSync)) {
    setFlagsFromString("--no-lazy");
    const script = compile(file);
    setFlagsFromString("--lazy");
    writeFileSync(keptFor(file), script.createCachedData());
  }
} else {
  const load = require.extensions[".js"];
  require.extensions[".js"] = (loaded, file) => {
    if (path.dirname(file) !== dist || !existsSync(keptFor(file))) return load(loaded, file);
    const run = compile(file, readFileSync(keptFor(file))).runInThisContext();
    run.call(loaded.exports, loaded.exports, createRequire(file), loaded, file, dist);
  };
}
