// What installing and starting the extension cost.
import { statSync } from "node:fs";
import { join } from "node:path";
import { root, vsix } from "../paths.mjs";
import { forgetCompiledCode, inScratch, interleave, median, node, part, write } from "./parts/rig.mjs";

export default function measurePackage() {
  return inScratch(async (folder) => {
    const project = join(folder, "project");
    write(join(project, ".holdfast", "config.json"), JSON.stringify({ workers: { w: { command: "node" } } }));
    const activate = async () => Number((await node(folder, [part("activate.cjs"), root, project])).stdout);
    const { first, later } = await interleave(11, {
      first() {
        forgetCompiledCode();
        return activate();
      },
      later: activate,
    });
    return [
      {
        measure: "Activation: loading the bundle and running `activate`",
        value: `${Math.round(median(later))} ms`,
        target: "under 50 ms",
      },
      {
        measure: "The first one after installing, with no compiled code",
        value: `${Math.round(median(first))} ms`,
        target: "none",
      },
      {
        measure: "`holdfast.vsix`",
        value: `${(statSync(vsix).size / 1e6).toFixed(2)} MB`,
        target: "under 3.5 MB",
      },
    ];
  });
}
