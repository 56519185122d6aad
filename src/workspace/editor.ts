/** What an editor knows and the disk does not. Every path is a real one. */
export interface FilesEditor {
  /** The folders of a multi-root workspace. */
  folders(): string[];
  /** The text of each file that has unsaved changes. */
  unsaved(): Map<string, string>;
  /** Replaces a file's unsaved text and leaves it unsaved. False if the text is no longer `before`. */
  editUnsaved(path: string, before: string, after: string): Promise<boolean>;
  /** What the language servers report, of one file or of all. For one file it waits briefly for them to catch up. */
  diagnostics(path: string | undefined, signal: AbortSignal): Promise<Diagnostic[]>;
  /** Where the editor's own ripgrep may be. */
  ripgrep: string[];
}

export interface Diagnostic {
  path: string;
  /** From 1. */
  line: number;
  severity: "error" | "warning";
  message: string;
}
