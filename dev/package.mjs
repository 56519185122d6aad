// Builds, then writes holdfast.vsix.
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { root, vsix } from "./paths.mjs";
import { main, runScript } from "./programs.mjs";

/** The Extensions view resolves no relative address, so pictures go inline and links to files become text. */
function standaloneReadme() {
  const inline = (path) => `data:image/png;base64,${readFileSync(join(root, path), "base64")}`;
  return readFileSync(join(root, "README.md"), "utf8").replace(
    /(!?)\[([^\]]*)\]\((?!https:)([^)]+)\)/g,
    (_link, isImage, text, path) => (isImage ? `![${text}](${inline(path)})` : `${text} (\`${path}\`)`),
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
