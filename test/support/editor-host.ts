// Runs a suite inside the extension host, where it can call the `vscode` API, against the build in dist/.
import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { format } from "node:util";
import { build } from "esbuild";
import { canUseDesktop, fetchDesktop } from "../../dev/desktop.mjs";
import { root } from "../../dev/paths.mjs";
import { startGroup } from "../../dev/process-group.mjs";
import { createProfile, serveToBrowser, type Profile } from "./editor-browser";

interface HostOptions {
  /** A file that exports `run()`, which fails by throwing. Relative to the repository, or absolute. */
  suite: string;
  folder: string;
  /** The manifest of another extension, which is installed beside Holdfast. */
  beside: object;
}

interface HostResult {
  output: string;
  exitCode: number;
}

const timeLimitMs = 150_000;

export async function runInHost({ suite, folder, beside }: HostOptions): Promise<HostResult> {
  const profile = createProfile();
  try {
    const other = join(profile.home, "extensions", "beside");
    mkdirSync(other, { recursive: true });
    writeFileSync(join(other, "package.json"), JSON.stringify(beside));
    // VS Code gives a file the API of the extension whose folder it is in.
    const bundle = join(root, ".cache", "suites", `${basename(suite)}.js`);
    await build({
      entryPoints: [resolve(root, suite)],
      outfile: bundle,
      bundle: true,
      platform: "node",
      mainFields: ["module", "main"],
      external: ["vscode"],
    });
    const desktop = canUseDesktop() && (await fetchDesktop());
    return await (desktop
      ? runInDesktop(desktop, profile, bundle, folder)
      : runInCodeServer(profile, bundle, folder));
  } finally {
    profile.remove();
  }
}

async function runInDesktop(executable: string, profile: Profile, bundle: string, folder: string) {
  const options = {
    vscodeExecutablePath: executable,
    extensionDevelopmentPath: root,
    extensionTestsPath: bundle,
    launchArgs: [
      folder,
      `--user-data-dir=${join(profile.home, "data")}`,
      `--extensions-dir=${join(profile.home, "extensions")}`,
      // Both keep the user's own things out: the login shell's environment and the system's keychain.
      "--force-disable-user-env",
      "--use-inmemory-secretstorage",
    ],
  };
  const screen = ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR"].map((name) => [
    name,
    process.env[name],
  ]);
  const args = [join(root, "dev", "desktop-suite.mjs"), JSON.stringify(options)];
  const editor = startGroup(process.execPath, args, { ...Object.fromEntries(screen), ...profile.env });
  return untilExit(editor.exited, editor.output).finally(editor.stop);
}

async function runInCodeServer(profile: Profile, bundle: string, folder: string) {
  const { server, context, stop } = await serveToBrowser(profile, {});
  try {
    let output = "";
    let exit!: (code: number) => void;
    const exited = new Promise<number>((settle) => (exit = settle));
    const page = await context.newPage();
    await page.exposeFunction("codeAutomationLog", (_level: string, args: unknown[]) => {
      output += `${format(...args)}\n`;
    });
    await page.exposeFunction("codeAutomationExit", exit);
    const remote = (path: string) => `vscode-remote://${server.address}${encodeURI(path)}`;
    const payload = [
      ["extensionDevelopmentPath", remote(root)],
      ["extensionTestsPath", remote(bundle)],
    ];
    await page.goto(`${server.open(folder)}&payload=${encodeURIComponent(JSON.stringify(payload))}`);
    return await untilExit(exited, () => output);
  } finally {
    await stop();
  }
}

async function untilExit(exited: Promise<number>, output: () => string): Promise<HostResult> {
  const exitCode = await Promise.race([exited, sleep(timeLimitMs, undefined, { ref: false })]);
  if (exitCode === undefined) throw new Error(`The suite did not finish in time. It printed:\n${output()}`);
  return { output: output(), exitCode };
}
