import { join } from "node:path";
import type { ImportableWorker } from "../core/policy";
import { ofKind, type Dialect } from "./clauses";
import { readMcpFile } from "./mcp-file";
import { homeOf } from "./variables";

/** The servers that the user has set up for other tools on this machine. */
export function findImportable(env: NodeJS.ProcessEnv, editorFolder?: string): ImportableWorker[] {
  const home = homeOf(env);
  const settings = settingsFolder(env, home);
  const editors = [...new Set([editorFolder ?? [], join(settings, "Code", "User")].flat())];
  const clineFolders = editors.map((editor) => join(editor, "globalStorage", "saoudrizwan.claude-dev"));
  const sources: [string, Dialect, string[]][] = [
    ["VS Code", "vscode", editors.map((editor) => join(editor, "mcp.json"))],
    ["Claude Desktop", "vscode", [join(settings, "Claude", "claude_desktop_config.json")]],
    ["Cursor", "vscode", [join(home, ".cursor", "mcp.json")]],
    [
      "Cline",
      "cline",
      [join(home, ".cline", "data"), ...clineFolders].map((folder) =>
        join(folder, "settings", "cline_mcp_settings.json"),
      ),
    ],
  ];
  return sources.flatMap(([source, dialect, files]) =>
    files.flatMap((file) => readWorkers(source, file, dialect)),
  );
}

function readWorkers(source: string, file: string, dialect: Dialect): ImportableWorker[] {
  const { clauses } = readMcpFile(file, dialect);
  return ofKind(clauses, "launch").map(({ worker: name, value: { inputs, ...launch } }) => {
    const options = ofKind(clauses, "options").find(({ worker }) => worker === name)?.value;
    return { source, file, name, entry: { ...launch, ...options }, inputs };
  });
}

function settingsFolder(env: NodeJS.ProcessEnv, home: string): string {
  if (process.platform === "win32") return env.APPDATA ?? join(home, "AppData", "Roaming");
  if (process.platform === "darwin") return join(home, "Library", "Application Support");
  return env.XDG_CONFIG_HOME || join(home, ".config");
}
