import { readFileSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Emitter } from "../../core/emitter";
import { count, errorMessage } from "../../core/text";
import { note, textResult, type CallContext, type ToolResult } from "../../core/tool";
import type { ChangedFile } from "../../core/view";
import { orNothing } from "../../system/files";
import { awaitLock, isLocked } from "../../system/lock";
import type { FilesOptions } from "../options";
import { PathPolicy } from "../path-policy";
import { isFolder, isInAny, isLink, outermost, pathsIn, subpathOf, walk, withSlashes } from "../paths";
import { hasProtectedName, isInDependencies } from "../sensitive-names";
import { finishWatch } from "../shell/protected-files";
import { isUsersOwn, type WorkerCode } from "../worker-code/worker-code";
import { maxListedFiles, type Changes, type RunName } from "./changes";
import type { CommandCovers, Cover } from "./cover";
import { hashFile, hasLinkAbove, readEntry, type PathEntry } from "./entries";
import { OpenCommand } from "./open-commands";
import { hasChanged } from "./regenerated";
import type { RunChanges } from "./run-changes";
import { sharedId, Snapshot, snapshotKeptForMs, type Difference, type SnapshotScope } from "./snapshot";

const progressEveryMs = 300;
/** Up to this size, what a command wrote is kept too, for its diff. */
const maxComparedBytes = 2 * 2 ** 20;
/** How long the editor may take over a save. */
const savingMs = 10_000;

interface Recording extends Pick<SnapshotScope, "only" | "mayReclassify" | "onProgress"> {
  /** This command has just ended. */
  ended?: OpenCommand;
  /** The differences are no command's. */
  isOthers?: boolean;
}

/** The paths that have joined each run's changes, and those that a worker may load. */
interface Recorded {
  runs: Map<string, { run: RunName; paths: Set<string> }>;
  code: string[];
}

/**
 * Finds what commands change. The snapshot is brought up to date whenever one starts or ends, and around
 * every other write that is known of. Each difference then belongs to whatever ran since the last time.
 */
export class CommandUndo implements CommandCovers {
  /** Fires for changes that were found outside the call that made them, as a job's are. */
  readonly recorded = new Emitter<{ run: RunName; paths: string[] }>();
  readonly usersChange = new Emitter<string[]>();
  readonly #options: FilesOptions;
  readonly #changes: Changes;
  readonly #workerCode: WorkerCode;
  readonly #snapshot: Snapshot;
  /** Of the hard links in the folders that `#snapshot` leaves out. Their other names may be anywhere, as in pnpm's store. */
  readonly #linked: Snapshot;
  /** What the user is changing in the editor just now, and since when. */
  readonly #saving = new Map<string, number>();
  /** How the last snapshot went, or else the check for room. A command that is approved tries again. */
  #check?: { fault?: string };
  #recovering?: Promise<void>;
  #isPruned = false;

  constructor(options: FilesOptions, changes: Changes, workerCode: WorkerCode) {
    this.#options = options;
    this.#changes = changes;
    this.#workerCode = workerCode;
    this.#snapshot = new Snapshot(join(options.folder, "snapshot"), options.assets);
    this.#linked = new Snapshot(join(options.folder, "snapshot", "linked"), options.assets);
  }

  whyHold(): string | undefined {
    if (!this.#check) {
      this.#check = {};
      try {
        this.#snapshot.check(this.#scope(new PathPolicy(this.#options), []));
      } catch (error) {
        this.#check.fault = errorMessage(error);
      }
    }
    const { fault } = this.#check;
    if (fault) return `Undo cannot take this command back, since no snapshot can be had. ${fault}`;
    return this.#options.asksForCommands()
      ? "This command can change the workspace's files, and your configuration has askForCommands, or a rule or guard on edits."
      : undefined;
  }

  async command(context: CallContext, run: (cover?: Cover) => Promise<ToolResult>): Promise<ToolResult> {
    let begun: { command: OpenCommand; cover: Cover };
    try {
      begun = await this.#begin(context, false);
    } catch (error) {
      return textResult("not-run", errorMessage(error));
    }
    const result = await run(begun.cover).catch((error: unknown) =>
      textResult("failed", errorMessage(error)),
    );
    try {
      const { runs, code } = await this.#end(begun.command);
      const paths = [...(runs.get(context.run.id)?.paths ?? [])];
      runs.delete(context.run.id);
      this.#announce(runs);
      this.#show(context, paths);
      return this.#workerCode.withNote(result, code);
    } catch (error) {
      const text = `[What this changed is not yet on record for Undo: ${errorMessage(error)}]`;
      return { ...result, content: [...result.content, note(text)] };
    }
  }

  async job(context: CallContext): Promise<{ cover?: Cover; end(): Promise<void> }> {
    const { command, cover } = await this.#begin(context, true);
    let ended: Promise<void> | undefined;
    // After a failure the job counts as abandoned, and is tried again.
    const end = (): Promise<void> =>
      this.#end(command).then(
        ({ runs }) => this.#announce(runs),
        () => {},
      );
    return { cover, end: () => (ended ??= end()) };
  }

  /** Records the changes of commands whose Holdfast was killed. A failure is met again by the next write. */
  recover(): Promise<void> {
    if (!orNothing(() => this.#open().some((command) => command.isAbandoned()))) return Promise.resolve();
    return (this.#recovering ??= this.catchUp([])
      .catch(() => {})
      .finally(() => (this.#recovering = undefined)));
  }

  /** Records what running commands and jobs have changed so far, at these paths or anywhere. */
  async catchUp(only?: string[]): Promise<void> {
    if (this.#open().length > 0) await this.#locked(() => this.#recordAndAnnounce({ only }));
  }

  /** Keeps a write of Holdfast's own from being taken for a running command's. The caller holds the file lock. */
  async apart<Result>(paths: () => string[], write: () => Promise<Result>): Promise<Result> {
    if (this.#open().length === 0) return write();
    await this.#recordAndAnnounce({ only: paths() });
    try {
      return await write();
    } finally {
      await this.#recordAndAnnounce({ only: paths(), isOthers: true });
    }
  }

  /** The same for what the user saves, makes, moves or deletes in the editor. */
  async beforeUsersChange(paths: string[]): Promise<void> {
    this.usersChange.fire(paths);
    if (this.#open().length === 0) return;
    // The editor does not wait long, so a snapshot that is under way must leave these alone at once.
    if (!isLocked(join(this.#options.folder, "locks"), "files")) await this.catchUp(paths);
    for (const path of paths) this.#saving.set(path, Date.now());
  }

  async afterUsersChange(paths: string[]): Promise<void> {
    this.usersChange.fire(paths);
    for (const path of paths) this.#saving.set(path, Date.now());
    try {
      if (this.#open().length > 0)
        await this.#locked(() => this.#recordAndAnnounce({ only: paths, isOthers: true }));
    } finally {
      for (const path of paths) this.#saving.delete(path);
    }
  }

  async close(): Promise<void> {
    await this.#recovering;
    this.#snapshot.close();
    this.#linked.close();
  }

  async #begin(context: CallContext, isJob: boolean): Promise<{ command: OpenCommand; cover: Cover }> {
    const { callId: call, signal, assessment } = context;
    const { root, home } = this.#options;
    const run = { id: context.run.id, chat: context.run.chat };
    const isConfined = !assessment.commandLine?.needsFullAccess;
    let shownAt = Date.now();
    const onProgress = (entries: number): void => {
      if (signal.aborted) throw new Error("It was stopped before it began.");
      if (Date.now() - shownAt < progressEveryMs) return;
      shownAt = Date.now();
      context.run.emit({ type: "call-progress", call, text: `Saving for Undo: ${count(entries, "file")}` });
    };
    const begun = await this.#locked(async () => {
      let unsaved: string[] | undefined;
      try {
        const isAlone = this.#open().length === 0;
        if (isAlone) for (const each of [this.#snapshot, this.#linked]) each.dropIfStale();
        if (this.#check?.fault || !this.#check)
          this.#snapshot.check(this.#scope(new PathPolicy(this.#options), []));
        this.#pruneSnapshots();
        // Or a run could get a folder left unsaved by ignoring it, and then delete it.
        const changesRules = this.#changes.paths(run).some((path) => basename(path) === ".gitignore");
        await this.#recordAndAnnounce({ onProgress, mayReclassify: isAlone && !changesRules });
        unsaved = [...this.#snapshot.unsaved(), ...this.#unsavedLinks()];
        this.#check = {};
      } catch (error) {
        if (signal.aborted) throw error;
        // Whoever allowed a confined command counted on Undo, unless they were told otherwise.
        const isPromised = assessment.effect === "reversible" || (isConfined && !this.#check?.fault);
        this.#check = { fault: errorMessage(error) };
        if (isPromised)
          throw new Error(
            `Nothing ran, since no snapshot could be had for Undo. ${errorMessage(error)} Ask again, and the user can approve it without.`,
          );
      }
      const { folders } = new PathPolicy(this.#options);
      const isSaved = unsaved !== undefined;
      this.#changes.begin(run, isSaved && isConfined ? call : undefined);
      const facts = { root, folders, run, call, isJob, isConfined, isSaved, isSeen: isUsersOwn(context) };
      const command = OpenCommand.begin(home, facts);
      return { command, cover: { ...command.places, unsaved: unsaved ?? [] } };
    }, signal);
    try {
      await this.#workerCode.stopWorkers(signal);
      return begun;
    } catch (error) {
      await this.#end(begun.command);
      throw error;
    }
  }

  async #end(command: OpenCommand): Promise<Recorded> {
    command.mark("ended");
    try {
      return await this.#locked(() => this.#record({ ended: command }));
    } catch (error) {
      command.mark("abandoned");
      throw error;
    }
  }

  async #recordAndAnnounce(recording: Recording): Promise<void> {
    this.#announce((await this.#record(recording)).runs);
  }

  async #record({ ended, isOthers, ...scope }: Recording): Promise<Recorded> {
    const open = this.#open();
    const abandoned = open.filter((command) => command.isAbandoned());
    await Promise.all(abandoned.map((command) => command.findEnd()));
    const over = open.filter((command) => command.id === ended?.id || abandoned.includes(command));
    for (const { places } of over) await finishWatch(places.asideFolder, this.#options.env);
    const pathPolicy = new PathPolicy(this.#options);
    const recorded: Recorded = { runs: new Map(), code: [] };
    for (const command of open) {
      const { run, call, folders, isSaved } = command.facts;
      if (!isSaved || folders.every((folder) => this.#snapshot.has(folder) || !isFolder(folder))) continue;
      this.#changes.recordOf(run).add({ type: "uncovered", call });
      command.loseSnapshot();
    }
    const saved = open.filter(({ facts }) => facts.isSaved);
    const othersPaths = isOthers ? (scope.only ?? []) : [];
    const runs = new Map<string, RunChanges>();
    const changesOf = (run: RunName, path: string): RunChanges => {
      const known = recorded.runs.get(run.id) ?? { run, paths: new Set() };
      recorded.runs.set(run.id, known);
      known.paths.add(path);
      const changes = runs.get(run.id) ?? this.#changes.recordOf(run);
      runs.set(run.id, changes);
      return changes;
    };
    const sync = (): Promise<unknown> =>
      Promise.all([...[...runs.values()].map((changes) => changes.sync()), this.#workerCode.sync()]);

    const attribute = async (differences: Difference[], snapshot: Snapshot): Promise<void> => {
      if (saved.length === 0 || (isOthers && over.length === 0)) return;
      const isUsers = this.#usersTest(othersPaths);
      const isGuarded = guardedTest(pathPolicy);
      const unseen: Difference[] = [];
      for (const [index, difference] of differences.entries()) {
        if (index % 200 === 199) await nextTurn();
        const { path, was, is } = difference;
        const suspects = saved.filter(
          (command) =>
            isInAny(command.facts.folders, path) &&
            !(command.facts.isConfined && isGuarded(difference)) &&
            command.made(difference) !== "no",
        );
        if (suspects.length === 0 || isUsers(path)) continue;
        if (snapshot === this.#snapshot && suspects.some(({ facts }) => !facts.isSeen))
          unseen.push(difference);
        const commands = suspects.filter(({ facts }) => !facts.isJob);
        const owners = new Map(
          (commands.length > 0 ? commands : suspects).map(({ facts }) => [facts.run.id, facts.run]),
        );
        const isSure = owners.size === 1 && commands.some((command) => command.made(difference) === "yes");
        for (const run of owners.values()) {
          const changes = changesOf(run, path);
          if (was?.left === "regenerated" || is?.left === "regenerated") {
            changes.add({ type: "regenerated", path, isMade: isSure && is?.left === "regenerated" });
          }
          addDifference(changes, snapshot, difference, isSure);
        }
      }
      const bytesBefore = ({ was }: Difference): Buffer | undefined => was && this.#snapshot.bytesOf(was);
      recorded.code.push(...this.#workerCode.recordDifferences(unseen, bytesBefore));
      await sync();
    };
    if (saved.length > 0 || scope.onProgress) {
      const only = over.length > 0 ? undefined : scope.only;
      await this.#update({ ...this.#scope(pathPolicy, open), ...scope, only }, attribute);
    }

    for (const command of over) {
      const { run, folders, isSaved, isSeen, isJob } = command.facts;
      const inside = (path: string): boolean => isInAny(folders, path);
      const regenerated = isSaved ? this.#snapshot.leftAs("regenerated").filter(inside) : [];
      for (const path of regenerated) {
        if (!(await hasChanged(path, command.startedAt))) continue;
        const until = isJob ? undefined : (command.endedAt ?? Date.now());
        changesOf(run, path).add({ type: "regenerated", path, until });
      }
      if (!isSeen)
        recorded.code.push(
          ...(await this.#workerCode.recordUnsaved(isSaved ? regenerated : folders, command.startedAt)),
        );
      for (const place of pathsIn(command.places.asideFolder)) {
        const path = orNothing(() => readFileSync(join(place, "path"), "utf8"));
        if (path && readEntry(join(place, "item"))) setAside(changesOf(run, path), path, join(place, "item"));
      }
      await sync();
      command.remove();
    }
    if (over.length > 0) this.#changes.prune(open.map(({ facts }) => facts.run));
    if (over.length > 0 || recorded.code.length > 0) this.#workerCode.afterWriting();
    return recorded;
  }

  /** Dependency folders are not saved, but for what installing again would not bring back: repositories and hard links. */
  async #update(
    scope: SnapshotScope,
    record: (differences: Difference[], snapshot: Snapshot) => Promise<void>,
  ): Promise<void> {
    const [snapshot, linked] = [this.#snapshot, this.#linked];
    const isInScope = (path: string): boolean =>
      scope.folders.some((top) => subpathOf(top, path)) && !hasLinkAbove(path);
    const known = linked.checkouts().filter((path) => isInScope(path) && snapshot.has(path));
    await snapshot.update({ ...scope, folders: [...scope.folders, ...known] }, (all) =>
      record(all, snapshot),
    );

    // Cargo links its own outputs to each other, and they are large and always changing.
    const folders = snapshot
      .leftAs("regenerated")
      .filter((path) => isInScope(path) && basename(path) !== "target");
    await linked.update({ ...scope, folders, areDependencies: true }, (all) => {
      // To remove or replace a link does nothing to the file's other names.
      const written = all.filter(({ was, is }) => sharedId(was) && sharedId(was) === sharedId(is));
      // A file with a name in the workspace is undone under that one.
      const covered = written.length > 0 ? snapshot.shared() : new Set();
      return record(
        written.filter(({ was }) => !covered.has(sharedId(was))),
        linked,
      );
    });

    // As a command starts. Their files are new to the snapshot, but are nobody's change.
    const fresh = scope.onProgress ? linked.checkouts().filter((path) => !snapshot.has(path)) : [];
    if (fresh.length === 0) return;
    await snapshot.update({ ...scope, folders: fresh }, async () => {});
    // They may have dependency folders of their own.
    await this.#update(scope, record);
  }

  #unsavedLinks(): string[] {
    const noRoom = this.#linked.leftAs("no-room");
    const isFull = (folder: string): boolean => noRoom.some((path) => subpathOf(folder, path));
    return [...this.#linked.leftAs("large"), ...this.#snapshot.leftAs("regenerated").filter(isFull)];
  }

  #usersTest(others: string[]): (path: string) => boolean {
    for (const [path, since] of this.#saving) if (Date.now() - since > savingMs) this.#saving.delete(path);
    const paths = [...others, ...this.#saving.keys()];
    return (path) => isInAny(paths, path);
  }

  #show({ run }: CallContext, paths: string[]): void {
    const pathPolicy = new PathPolicy(this.#options);
    const listed = this.#changes.listed(run, paths);
    const files = listed.slice(0, maxListedFiles).map((path): ChangedFile => ({
      path,
      label: pathPolicy.label(path),
      ...this.#changes.summary(run, path),
    }));
    if (files.length > 0) run.emit({ type: "files-changed", files });
    if (listed.length > files.length) {
      const text = `That command changed ${count(listed.length - files.length, "more file")} than are listed. Undo covers them too.`;
      run.emit({ type: "notice", text });
    }
  }

  #announce(runs: Recorded["runs"]): void {
    for (const { run, paths } of runs.values()) this.recorded.fire({ run, paths: [...paths] });
  }

  #open(): OpenCommand[] {
    return OpenCommand.all(this.#options.home).filter(({ facts }) => facts.root === this.#options.root);
  }

  /** Another window on this workspace may have more folders open. */
  #scope(pathPolicy: PathPolicy, open: OpenCommand[]): SnapshotScope {
    return {
      folders: outermost([...pathPolicy.folders, ...open.flatMap(({ facts }) => facts.folders)]),
      home: pathPolicy.holdfastHome,
      isSecret: (path) => pathPolicy.isSecret(path),
    };
  }

  /** Unlike an edit, this waits however long another process's first snapshot takes. */
  async #locked<Result>(work: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    const release = await awaitLock(
      join(this.#options.folder, "locks"),
      "files",
      () => signal?.aborted ?? false,
    );
    if (!release) throw new Error("It was stopped before it began.");
    return work().finally(release);
  }

  /** A workspace that is never opened again cannot remove its own. */
  #pruneSnapshots(): void {
    if (this.#isPruned) return;
    this.#isPruned = true;
    const { folder: own } = this.#options;
    for (const folder of pathsIn(dirname(own)).filter((each) => each !== own)) {
      const usedAt = (name: string): number => orNothing(() => statSync(join(folder, name)).mtimeMs) ?? 0;
      if (Date.now() - Math.max(usedAt("locks"), usedAt("snapshot")) > snapshotKeptForMs)
        rmSync(join(folder, "snapshot"), { recursive: true, force: true });
    }
  }
}

function addDifference(
  changes: RunChanges,
  snapshot: Snapshot,
  { path, ...states }: Difference,
  isSure: boolean,
): void {
  const [was, is] = [states.was, states.is].map((known) =>
    known?.left === "regenerated" ? undefined : known,
  );
  if (!was && !is) return;
  if (was) snapshot.copyTo(changes.saved, was);
  let entry = is?.entry;
  if (is && entry?.kind === "file") {
    if (entry.size <= maxComparedBytes) snapshot.copyTo(changes.saved, is);
    entry = { ...entry, hash: entry.hash ?? orNothing(() => hashFile(path)) };
  }
  changes.replace(path, { by: isSure ? "run" : "unsure", was: was?.entry, is: entry });
}

/** Tests for what a confined command cannot have done, and for the sandbox's empty placeholders. */
function guardedTest(pathPolicy: PathPolicy): (difference: Difference) => boolean {
  let paths: string[] | undefined;
  return ({ path, was, is }) => {
    if (was?.left === "secret" || was?.left === "large") return true;
    const entry = (was ?? is)?.entry;
    const isEmpty = entry?.kind === "folder" || (entry?.kind === "file" && entry.size === 0);
    if (!was && !isEmpty) return false;
    const top = pathPolicy.folders.find((folder) => subpathOf(folder, path));
    const subpath = withSlashes((top && subpathOf(top, path)) ?? "");
    return (
      (hasProtectedName(subpath) && !isInDependencies(subpath)) ||
      (paths ??= pathPolicy.protectedPaths()).some(
        (each) =>
          subpathOf(each, path) !== undefined ||
          (entry?.kind === "folder" && !(was && is) && subpathOf(path, each)),
      )
    );
  };
}

/** Takes in a protected file or folder that the sandbox has moved out of the workspace. */
function setAside(changes: RunChanges, path: string, moved: string): void {
  const inside = isFolder(moved) && !isLink(moved) ? [...walk([moved], () => true)] : [];
  const entries = [moved, ...inside.map((each) => each.path)].flatMap((each): [string, PathEntry][] => {
    const entry = readEntry(each);
    if (entry?.kind === "file" && entry.hash) changes.saved.addFile(each);
    return entry ? [[join(path, relative(moved, each)), entry]] : [];
  });
  changes.add({ type: "aside", path, entries });
}
