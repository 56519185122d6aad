// Builds, then writes holdfast.vsix.
import { root, vsix } from "./paths.mjs";
import { main, runScript } from "./programs.mjs";

await main(async () => {
  runScript("build.mjs");
  const { createVSIX } = await import("@vscode/vsce");
  await createVSIX({
    cwd: root,
    packagePath: vsix,
    // Everything is bundled.
    dependencies: false,
    // With no repository to point at, the README's relative links and images stay as written.
    allowMissingRepository: true,
    rewriteRelativeLinks: false,
    skipLicense: true,
  });
});
