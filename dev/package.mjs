// Builds, then writes holdfast.vsix.
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { root, vsix } from "./paths.mjs";
import { main, runScript } from "./programs.mjs";

/** The Extensions view follows no relative address and shows no inline picture, so pictures go and links become text. */
function standaloneReadme() {
  return readFileSync(join(root, "README.md"), "utf8").replace(
    /(!?)\[([^\]]*)\]\((?!https:)([^)]+)\)/g,
    (_link, isImage, text, path) => (isImage ? "" : `${text} (\`${path}\`)`),
  );
}

await main(async () => {
  runScript("build.mjs");
  writeFileSync(join(root, "dist", "README.md"), standaloneReadme());
  // vsce takes a licence only from the top folder.
  const licence = join(root, "LICENSE.txt");
  copyFileSync(join(root, "docs", "LICENSE.txt"), licence);
  const { createVSIX } = await import("@vscode/vsce");
  await createVSIX({
    cwd: root,
    packagePath: vsix,
    readmePath: "dist/README.md",
    // Everything is bundled.
    dependencies: false,
    allowMissingRepository: true,
    rewriteRelativeLinks: false,
  }).finally(() => rmSync(licence, { force: true }));
});
