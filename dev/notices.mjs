// The licences of the packages whose code is in dist/, which they require to travel with it.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./paths.mjs";

/** Works that a package has compiled into itself, and whose licences it does not carry. Those are in licences/. */
const builtInto = { "libpg-query": ["libpg_query", "PostgreSQL"] };

/** `files` are paths from the repository's root. */
export function thirdPartyNotices(files) {
  const folders = files.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []);
  const notices = [...new Set(folders)]
    .sort((a, b) => a.localeCompare(b))
    .map((folder) => noticeOf(join(root, folder)));
  return ["Holdfast includes the following software.", ...new Set(notices)].join(`\n\n${"-".repeat(80)}\n\n`);
}

function noticeOf(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const texts = readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isFile() && /^(licen[cs]e|notice|copying|third.?party)/i.test(entry.name))
    .map((entry) => readFileSync(join(folder, entry.name), "utf8").trim());
  if (!license && texts.length === 0) throw new Error(`${name} states no licence, so it cannot be shipped.`);
  const contained = (builtInto[name] ?? []).map(
    (work) =>
      `It contains ${work}:\n\n${readFileSync(join(root, "dev", "licences", `${work}.txt`), "utf8").trim()}`,
  );
  return [`${name} ${version}${license ? ` (${license})` : ""}`, ...texts, ...contained].join("\n\n");
}
