import type { LedgerCredentials } from "../core/credentials";
import type { FileGlobs } from "../core/policy";
import type { WorkerSpec } from "../core/worker";

/** What an editor knows and the disk does not. Every path is a real one. */
export interface FilesEditor {
  /** The folders of a multi-root workspace. */
  folders(): string[];
  /** The files that have unsaved changes. */
  unsavedPaths(): string[];
  unsavedText(path: string): string | undefined;
  /** Replaces a file's unsaved text and leaves it unsaved. False if the text is no longer `before`. */
  editUnsaved(path: string, before: string, after: string): Promise<boolean>;
  diagnostics(): Diagnostic[];
  /** The open files that the editor has not reloaded since they changed. Their diagnostics are of older text. */
  stalePaths(): Promise<string[]>;
  /** Has the language server look at a file, and waits briefly for its answer. */
  analyse(path: string, signal: AbortSignal): Promise<{ isStale: boolean }>;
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

export interface FilesOptions {
  root: string;
  /** Holdfast's home. */
  home: string;
  /** The workspace's state folder. */
  folder: string;
  /** The folder of the bundles. */
  assets: string;
  env: NodeJS.ProcessEnv;
  /** The files that these name are protected. */
  workers(): WorkerSpec[];
  /** Resolves once no worker is running that could load a change which is on record as unseen. */
  reconsiderWorkers(): Promise<void>;
  globs(): FileGlobs;
  asksForCommands(): boolean;
  ledgerCredentials(): LedgerCredentials;
  isTrusted(): boolean;
  editor?: FilesEditor;
}
