// Caches that last from one confined command to the next. They are Holdfast's own and the workspace's own,
// so that nothing a command puts there is ever loaded by the user's tools, or in another project.
import * as fs from "node:fs";
import { basename, delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { orNothing } from "../../system/files";
import { followLinks, isFile, isFolder, isLink, walk } from "../paths";

export interface Caches {
  folder: string;
  /** The user's home. */
  home: string;
  /** The names of the build files in the workspace. */
  builds: string[];
}

/** These record where Maven got a file, or failed to. Without them it takes the file as it is. */
const mavenRecords = /^(_remote\.repositories|resolver-status\.properties|.*\.(lastUpdated|lock|lck))$/;
/** Tools write these in place, which they could not do through a link. */
const rewritten = /^(maven-metadata.*|config\.json|FETCH_HEAD|.*-SNAPSHOT.*)$/;

export const cachesIn = (stateFolder: string): string => join(followLinks(stateFolder), "caches");

/** Makes the caches ready, and returns the variables that lead tools to them. `own` is a folder for this command. */
export function prepareCaches(
  { folder, home, builds }: Caches,
  env: Record<string, string>,
  own: string,
  isReadOnly: boolean,
): Record<string, string> {
  const at = (name: string): string => join(folder, name);
  const cargo = env.CARGO_HOME ?? join(home, ".cargo");
  if (builds.includes("Cargo.toml")) {
    for (const part of ["registry/index", "registry/cache", "git/db"])
      linkFiles(join(cargo, part), at(`cargo/${part}`));
    copyCargoSettings(cargo, at("cargo"));
  }
  if (builds.includes("pom.xml")) linkFiles(join(home, ".m2/repository"), at("maven"));
  if (builds.includes("gradlew")) linkFiles(join(home, ".gradle/wrapper/dists"), at("gradle/wrapper/dists"));
  // Maven splits its options at spaces, which the path of Holdfast's home may have.
  fs.symlinkSync(folder, join(own, "caches"));
  const goModules = join(env.GOPATH?.split(delimiter)[0] ?? join(home, "go"), "pkg/mod/cache/download");
  const goProxy = env.GOPROXY ?? "https://proxy.golang.org,direct";
  const ifThere = (name: string, path: string, value = path): Record<string, string> =>
    isFolder(path) ? { [name]: value } : {};
  return {
    XDG_CACHE_HOME: folder,
    npm_config_cache: at("npm"),
    PIP_CACHE_DIR: at("pip"),
    UV_CACHE_DIR: at("uv"),
    // A hard link would let a change to the cache reach the workspace unseen.
    UV_LINK_MODE: "copy",
    CARGO_HOME: at("cargo"),
    GOCACHE: at("go-build"),
    GOMODCACHE: at("go-modules"),
    MAVEN_OPTS: `-Dmaven.repo.local=${join(own, "caches/maven")}`,
    GRADLE_USER_HOME: at("gradle"),
    ...ifThere("GOPROXY", goModules, `${pathToFileURL(goModules).href},${goProxy}`),
    ...ifThere("GRADLE_RO_DEP_CACHE", join(home, ".gradle/caches")),
    ...ifThere("COREPACK_HOME", join(home, ".cache/node/corepack")),
    ...ifThere("PRE_COMMIT_HOME", join(home, ".cache/pre-commit")),
    ...ifThere("PLAYWRIGHT_BROWSERS_PATH", join(home, ".cache/ms-playwright")),
    // These tools write into the project unless they are told otherwise.
    ...(isReadOnly && {
      PYTEST_ADDOPTS: `-o cache_dir=${JSON.stringify(at("pytest"))}`,
      RUFF_CACHE_DIR: at("ruff"),
      MYPY_CACHE_DIR: at("mypy"),
      COVERAGE_FILE: at("coverage"),
      CARGO_TARGET_DIR: at("cargo-target"),
    }),
  };
}

/** Gives a cache all that the user's own has, as links, so that what was downloaded need not be again. */
function linkFiles(from: string, to: string): void {
  const isReady = new Map<string, boolean>();
  for (const { path, kind } of walk([from], () => true)) {
    if (kind !== "file" || mavenRecords.test(basename(path))) continue;
    const link = to + path.slice(from.length);
    const folder = dirname(link);
    if (fs.existsSync(link)) continue;
    if (!isReady.has(folder)) isReady.set(folder, makeFolder(folder));
    if (!isReady.get(folder)) continue;
    orNothing(() =>
      rewritten.test(basename(path))
        ? fs.copyFileSync(path, link, fs.constants.COPYFILE_EXCL)
        : fs.symlinkSync(path, link),
    );
  }
}

/** They may name a mirror, and cargo files what it has downloaded under the mirror's name. */
function copyCargoSettings(from: string, to: string): void {
  const [source, copy] = [join(from, "config.toml"), join(to, "config.toml")];
  if (!isFile(source) || !makeFolder(to)) return;
  const text = fs
    .readFileSync(source, "utf8")
    .replace(/^\s*\[env\][^]*?(?=^\s*\[|(?![^]))/gm, "")
    .replace(/^(?!\s*\[).*(token|secret|passw|credential|target-dir|rustc-wrapper).*$/gim, "")
    .replace(/:\/\/[^/\s]*@/g, "://");
  if (!isLink(copy) && isFile(copy) && fs.readFileSync(copy, "utf8") === text) return;
  fs.rmSync(copy, { force: true, recursive: true });
  orNothing(() => fs.writeFileSync(copy, text, { flag: "wx" }));
}

/** This process is not confined, so it goes through no link that a command has left. */
function makeFolder(folder: string): boolean {
  if (followLinks(folder) !== folder) return false;
  orNothing(() => fs.mkdirSync(folder, { recursive: true }));
  return isFolder(folder);
}
