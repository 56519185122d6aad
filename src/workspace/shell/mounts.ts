// A command's view of the disk on Linux. It starts empty, so whatever is not named is not there.
import { existsSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { foldersAbove, isFolder, isInAny, subpathOf, upwardsFrom } from "../paths";
import type { Confinement } from "./confinement";
import { nscdSocket } from "./lookups";

export interface View extends Confinement {
  /** The private folder that takes the place of /tmp. */
  tmp: string;
  /** For a path, the file or folder that is shown in its place. Every hidden file has one. */
  standIns: Map<string, string>;
  /** The socket that hears which names the command looks up. */
  lookups?: string;
}

export interface Mounts {
  /** For bubblewrap. */
  args: string[];
  /** Mounts to be made before bubblewrap starts, in the form of /etc/fstab. Usually there are none. */
  table: string;
  /** The paths that a mount hides or keeps from being written. */
  guarded: string[];
  /** Whether the command sees the real file at this path. */
  shows: (path: string) => boolean;
}

type Kind = "link" | "scratch" | "frame" | "readable" | "writable" | "unwritable" | "unreadable" | "replaced";

/** bubblewrap takes 3,000 mounts at most, and its time grows with their square. `mount` has neither limit. */
const maxGuardsAsArguments = 200;

/** Where tools keep their state, below the home. */
const stateFolders =
  ".cache .config .local .npm .yarn .bun .deno .cargo go .m2 .gradle .dotnet .nuget .gem .bundle".split(" ");

export function mountsFor(view: View): Mounts {
  const { home, links, writable, standIns, before } = view;
  // A command that can move the workspace's files must not be able to move them into a home that is then dropped.
  const shutHome = before && home ? [home] : [];
  const state = shutHome
    .flatMap((top) => stateFolders.map((name) => join(top, name)))
    .filter((path) => !links.includes(path));
  // A workspace may lie in /tmp. The folders around it must not seem to be writable.
  const frames = [...view.readable, ...links, ...(home ? [home] : [])].flatMap(
    (path) => /^\/tmp\/[^/]+(?=\/)/.exec(path) ?? [],
  );
  const paths: Record<Kind, string[]> = {
    link: links,
    frame: [...new Set(frames)],
    scratch: [...(home ? [home] : []), ...state],
    readable: view.readable,
    writable,
    unwritable: view.unwritable,
    unreadable: view.unreadable,
    replaced: [...standIns.keys()],
  };
  const layers = (Object.entries(paths) as [Kind, string[]][])
    .flatMap(([kind, some]) => some.map((path) => ({ path, kind })))
    .filter(({ path, kind }) => kind === "replaced" || !standIns.has(path))
    .filter(({ path, kind }) => kind === "link" || kind === "scratch" || existsSync(path))
    // The sort is stable, so of two layers on one path the later kind decides.
    .sort((a, b) => a.path.length - b.path.length);
  const isCrowded = new Set([...view.unwritable, ...standIns.keys()]).size > maxGuardsAsArguments;
  const aboveWritable = new Set(writable.flatMap(foldersAbove));
  const early = new Set(
    isCrowded ? [...view.unwritable, ...standIns.keys()].filter((path) => !aboveWritable.has(path)) : [],
  );

  const args = ["--dir", "/dev", "--dir", "/proc", "--bind", view.tmp, "/tmp"];
  const table: string[] = [];
  // Empty mounts are made read-only, or a `mv` into one would seem to work and lose the file.
  const emptied = view.readable.includes("/") ? [...shutHome] : ["/", ...shutHome];
  const mounted = new Map<string, Kind>();
  const kindAt = (path: string): Kind | undefined =>
    upwardsFrom(path)
      .map((each) => mounted.get(each))
      .find(Boolean);
  const shows = (path: string): boolean => /^(readable|writable|unwritable)$/.test(kindAt(path) ?? "");
  const bind = (source: string, path: string, isWritable: boolean): void => {
    if (early.has(path)) table.push(tableLine(source, path, isWritable));
    else args.push(isWritable ? "--bind" : "--ro-bind", source, path);
  };
  for (const { path, kind } of layers) {
    const isShown = shows(path);
    if (kind === "link") {
      if (!isShown) args.push("--symlink", readlinkSync(path), path);
      continue;
    }
    if (kind === "scratch") args.push("--tmpfs", path);
    else if (kind === "readable" && !isShown) args.push("--ro-bind", path, path);
    else if (kind === "writable") {
      // Linux refuses to rename a mount point. The writable mount covers these, so files still move in and out.
      for (const folder of foldersBetween(path, view.unwritable)) {
        if (isCrowded) table.push(tableLine(folder, folder, true));
        else args.push("--ro-bind", folder, folder);
      }
      args.push("--bind", path, path);
    } else if (kind === "unwritable" && kindAt(path) === "writable") bind(path, path, false);
    // Only on a writable mount does Linux note that a file was read. Its mode keeps it from being written.
    else if (kind === "replaced" && isShown) bind(standIns.get(path)!, path, !isFolder(path));
    else if ((kind === "frame" && !isShown) || (kind === "unreadable" && isShown)) {
      args.push("--tmpfs", path);
      if (kind === "unreadable" || path !== home) emptied.push(path);
    } else continue;
    mounted.set(path, kind);
  }
  // Where the system's own /var is shown, there is no making a place for it.
  const isFree = !shows(nscdSocket) && !isInAny(links, nscdSocket);
  if (view.lookups && isFree) args.push("--ro-bind", view.lookups, nscdSocket);
  return {
    args: [...args, ...emptied.flatMap((path) => ["--remount-ro", path])],
    table: table.join(""),
    guarded: [...mounted].filter(([, kind]) => /^(un|replaced)/.test(kind)).map(([path]) => path),
    shows,
  };
}

/** The folders below `top` that lead to any of the paths, each before those inside it. */
function foldersBetween(top: string, paths: string[]): string[] {
  const folders = new Set(paths.flatMap((path) => foldersAbove(path).toReversed()));
  const guarded = new Set(paths);
  return [...folders].filter((folder) => subpathOf(top, folder) && !guarded.has(folder) && isFolder(folder));
}

function tableLine(source: string, path: string, isWritable: boolean): string {
  const escaped = (text: string): string =>
    text.replace(/[ \t\n\r\\]/g, (sign) => `\\${sign.charCodeAt(0).toString(8).padStart(3, "0")}`);
  return `${escaped(source)} ${escaped(path)} none ${isWritable ? "rbind" : "rbind,ro,nosuid,nodev"}\n`;
}
