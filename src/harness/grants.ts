import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Grant, GrantRequest, Hold } from "../core/approval";
import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import type { Rule } from "../core/policy";
import { safeName } from "../core/text";
import type { Args, Tool } from "../core/tool";
import { findQuery } from "../sql/query-argument";
import { storedNames } from "../system/files";
import { digest, newId, withHash } from "../system/ids";
import { Journal, type Migration } from "../system/journal";
import type { Registry } from "./registry";

const fileName = "grants.jsonl";

type GrantLine = { type: "granted"; grant: Grant } | { type: "revoked"; id: string };

/** Version 1 granted every command that starts with some words. Those words now count as a whole line. */
const toExactLine: Migration = (line) => {
  const { command, ...grant } = (line.grant ?? {}) as { command?: string };
  return command === undefined ? line : { ...line, grant: { ...grant, line: command } };
};

/** "Always allow" answers. They are kept in the user's home, so a repository cannot bring its own. */
export class Grants {
  readonly changed = new Emitter();
  readonly #journal: Journal<GrantLine>;
  readonly #grants = new Map<string, Grant>();
  readonly #registry: Registry;

  constructor(folder: string, registry: Registry) {
    this.#journal = new Journal(join(folder, fileName), [toExactLine]);
    this.#registry = registry;
    this.refresh();
  }

  list(): (Grant & { lapsed: boolean })[] {
    return [...this.#grants.values()].map((grant) => {
      const tool = this.#registry.find(grant.tool);
      return { ...grant, lapsed: tool !== undefined && hasLapsed(grant, tool) };
    });
  }

  rulesFor(tool: Tool, chat: string): Rule[] {
    const grants = this.#of(tool, chat).filter((grant) => !isForHostsAlone(grant) && !grant.reads);
    // One line may need the subcommands of several grants.
    const subcommands = grants.flatMap((grant) => grant.subcommands ?? []);
    return grants.map((grant) => ({
      tool: grant.tool,
      action: "allow",
      repeatable: grant.repeatable,
      line: grant.line,
      subcommands: grant.subcommands && subcommands,
      access: grant.access,
      source: sourceOf(grant),
    }));
  }

  /** "This tool only reads" counts only while it `mayOnlyRead`, as it did when that was granted. */
  readRulesFor(tool: Tool, chat: string, mayOnlyRead: boolean): Rule[] {
    return this.#of(tool, chat).flatMap((grant): Rule | [] => {
      const { reads } = grant;
      if (!reads || (reads === true && !mayOnlyRead)) return [];
      const when = (args: Args): boolean => reads === true || digest(findQuery(args) ?? {}) === digest(reads);
      return { tool: grant.tool, action: "read", when, source: sourceOf(grant) };
    });
  }

  hostsForReads(chat: string): string[] {
    return this.#inForce(chat).flatMap((grant) => (isForHostsAlone(grant) && grant.hosts) || []);
  }

  hostsForCommand(tool: Tool, line: string, chat: string): string[] {
    const isForLine = (grant: Grant): boolean =>
      grant.tool === tool.name && grant.line === line && !hasLapsed(grant, tool);
    return this.#inForce(chat).flatMap(
      (grant) => ((grant.servesCommands ?? isForLine(grant)) && grant.hosts) || [],
    );
  }

  /** A grant for one exact command line also lets it repeat, or every use of it would be held as a repeat. */
  async add(
    { tool, chat, grantOnly, readOffers }: Hold,
    schema: string,
    request: GrantRequest,
  ): Promise<void> {
    const terms = {
      ...(request.reads ? { reads: readOffers?.[request.reads] } : grantOnly),
      tool,
      chat: request.scope === "chat" ? chat : undefined,
      repeatable: (request.repeatable && !request.reads) || grantOnly?.line !== undefined,
      schema,
    };
    const isKnown = [...this.#grants.values()].some(
      ({ id: _id, at: _at, ...other }) => digest(other) === digest(terms),
    );
    if (!isKnown) await this.#write({ type: "granted", grant: { id: newId(), at: Date.now(), ...terms } });
  }

  async revoke(id: string): Promise<void> {
    this.refresh();
    if (!this.#grants.has(id)) throw new UsageError(`There is no grant "${id}".`);
    await this.#write({ type: "revoked", id });
    await this.#journal.sync();
  }

  /**
   * A grant names only its tool, so a later worker of the same name would inherit it. The worker may be down,
   * and so its tools are told by their names. One that `isShared` has grants in the home's other workspaces too.
   */
  async revokeOfWorker(worker: string, isShared: boolean): Promise<void> {
    // As much of the prefix as is left in a name that was cut to fit.
    const prefix = withHash(safeName(`${worker}__`), "").replace(/_[^_]+$/, "");
    this.refresh();
    for (const { id, tool } of this.list()) {
      const found = this.#registry.find(tool);
      if (found ? found.worker === worker : tool.startsWith(prefix))
        await this.#write({ type: "revoked", id });
    }
    if (existsSync(this.#journal.file)) await this.#journal.sync();
    if (!isShared) return;
    const workspaces = dirname(dirname(this.#journal.file));
    for (const name of storedNames(workspaces)) {
      const file = join(workspaces, name, fileName);
      if (file === this.#journal.file || !existsSync(file)) continue;
      const theirs = new Grants(dirname(file), this.#registry);
      await theirs.revokeOfWorker(worker, false).finally(() => theirs.close());
    }
  }

  refresh(): void {
    if (
      this.#journal.readNew(
        (line) => this.#apply(line),
        () => this.#grants.clear(),
      )
    )
      this.changed.fire();
  }

  close(): void {
    this.#journal.close();
  }

  #of(tool: Tool, chat: string): Grant[] {
    return this.#inForce(chat).filter((grant) => grant.tool === tool.name && !hasLapsed(grant, tool));
  }

  #inForce(chat: string): Grant[] {
    this.refresh();
    return [...this.#grants.values()].filter((grant) => (grant.chat ?? chat) === chat);
  }

  #write(line: GrantLine): Promise<void> {
    return this.#journal.locked(() => {
      this.refresh();
      this.#journal.append(line);
      this.#apply(line);
      this.changed.fire();
    });
  }

  #apply(line: GrantLine): void {
    if (line.type === "granted") this.#grants.set(line.grant.id, line.grant);
    else this.#grants.delete(line.id);
  }
}

function sourceOf({ chat }: Grant): Rule["source"] {
  return { by: "grant", detail: chat ? "chat" : "workspace" };
}

function isForHostsAlone({ hosts, line }: Grant): boolean {
  return hosts !== undefined && line === undefined;
}

function hasLapsed(grant: Grant, tool: Tool): boolean {
  if (grant.reads && (tool.isPinnedWrite || (grant.reads === true && !tool.isUndeclared))) return true;
  return !isForHostsAlone(grant) && grant.schema !== digest(tool.inputSchema);
}
