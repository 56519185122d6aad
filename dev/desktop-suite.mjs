// Runs one in-host suite in desktop VS Code. `runTests` hands the editor its caller's environment and
// standard output, so the test rig calls it in this process, where it controls both.
import { runTests } from "@vscode/test-electron";
import { main } from "./programs.mjs";

await main(() => runTests(JSON.parse(process.argv[2])));
