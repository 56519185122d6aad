import { delimiter } from "node:path";
import * as z from "zod";
import { isObject } from "../core/json";
import { launchClause, type Clause, type Dialect, type ParsedConfigFile } from "./clauses";
import { JsonFile } from "./json-file";
import { inputSchema, type LaunchEntry } from "./schema";

/** A client that was registered for VS Code allows this address. */
const vscodeRedirectUrl = "http://127.0.0.1:33418/";

/** Only these keys are read, so no other tool's auto-approvals or helper commands can come along. */
export const serverSchema = z.lazy(() => {
  const scalar = z.union([z.string(), z.number(), z.boolean()]).transform(String);
  const scalars = z
    .record(z.string(), scalar.nullable())
    .transform((values) =>
      Object.fromEntries(Object.entries(values).filter((pair): pair is [string, string] => pair[1] !== null)),
    );
  const transport = z.enum(["stdio", "http", "sse", "streamableHttp", "streamable-http"]);
  /** As VS Code, Claude Code and Cursor each spell it. Other tools put other things under the same keys. */
  const oauthClient = z
    .object({
      clientId: z.string().optional(),
      CLIENT_ID: z.string().optional(),
      clientSecret: z.string().optional(),
      CLIENT_SECRET: z.string().optional(),
      scopes: z.union([z.array(z.string()), z.string().transform((list) => list.split(" "))]).optional(),
      callbackPort: z.int().min(1).max(65_535).optional(),
    })
    .optional()
    .catch(undefined);
  return z
    .object({
      command: z.string().optional(),
      args: z.array(scalar).optional(),
      env: scalars.optional(),
      envFile: z.string().optional(),
      cwd: z.string().optional(),
      url: z.string().optional(),
      headers: scalars.optional(),
      oauth: oauthClient,
      auth: oauthClient,
      type: transport.optional(),
      transportType: transport.optional(),
      disabled: z.boolean().optional(),
      timeout: z.unknown().optional(),
    })
    .refine(({ command, url }) => command || url, 'It has neither a "command" nor a "url"');
});

type Server = z.output<typeof serverSchema>;

const notHonoured = {
  sandboxEnabled: "Holdfast starts this worker without a sandbox.",
  headersHelper: 'Holdfast never runs "headersHelper". Give "headers" instead.',
};

/** Reads another tool's list of MCP servers. It holds no rules, so a fault costs only the server that has it. */
export function readMcpFile(file: string, dialect: Dialect): ParsedConfigFile {
  const json = new JsonFile(file);
  // Most of these files are missing, and building the schemas below is dear.
  if (isObject(json.value) && Object.keys(json.value).length === 0) return { clauses: [], problems: [] };
  const root =
    json.value === undefined ? undefined : json.check(z.record(z.string(), z.unknown()), json.value);
  const inputs = json.check(z.array(inputSchema.strip()).optional(), root?.inputs, ["inputs"]) ?? [];
  const clauses: Clause[] = [];
  for (const list of listsIn(json, root ?? {}, dialect)) {
    const listed = list[0] ? root?.[list[0]] : Object.fromEntries(serversAmong(root ?? {}));
    const servers = json.check(z.record(z.string().min(1), z.unknown()), listed, list) ?? {};
    for (const [worker, given] of Object.entries(servers)) {
      const server = json.check(serverSchema, given, [...list, worker]);
      if (!server || server.disabled) continue;
      const place = json.placeOf([...list, worker]);
      // Cursor and Claude Desktop share VS Code's variables, but only VS Code calls its list "servers".
      const isVsCodes = dialect === "vscode" && list[0] === "servers";
      const entry = entryOf(server, dialect, isVsCodes);
      clauses.push(launchClause({ worker, dialect, place }, entry, inputs));
      for (const [key, warning] of Object.entries(notHonoured)) {
        if (isObject(given) && given[key]) json.report([...list, worker, key], warning);
      }
    }
  }
  return { clauses, problems: json.problems.map((problem) => ({ ...problem, severity: "warning" })) };
}

/** Where the file's servers are. Reports those that stand where their own tool would not look. */
function listsIn(json: JsonFile, root: Record<string, unknown>, dialect: Dialect): string[][] {
  const lists = ["servers", "mcpServers"].filter((key) => key in root);
  const unlisted = serversAmong(root)
    .map(([key]) => key)
    .filter((key) => !lists.includes(key));
  // A Claude Code plugin's .mcp.json may do without a list.
  if (dialect === "claude" && lists.length === 0 && unlisted.length > 0) return [[]];
  const others = Object.keys(root).filter((key) => !["$schema", "inputs", "sandbox"].includes(key));
  for (const key of lists.length > 0 ? unlisted : others)
    json.report([key], `"${key}" is not read. Servers belong under "servers" or "mcpServers".`);
  return lists.map((key) => [key]);
}

function serversAmong(members: Record<string, unknown>): [string, unknown][] {
  const marks = ["command", "url", "args", "type"];
  return Object.entries(members).filter(([, value]) => isObject(value) && marks.some((key) => key in value));
}

/** Spells out with variables what VS Code does unasked, so that it also holds for an imported server. */
function asVsCodeStarts(server: Server): Server {
  const withHome = (text: string): string => text.replace(/^~(?=$|[/\\])/, "${userHome}");
  const { command, args, cwd, env } = server;
  const isPath = (name: string): boolean =>
    (process.platform === "win32" ? name.toUpperCase() : name) === "PATH";
  const appended = Object.entries(env ?? {}).map(([name, value]): [string, string] => [
    name,
    isPath(name) ? `\${env:PATH}${delimiter}${value}` : value,
  ]);
  return {
    ...server,
    command: command && withHome(command),
    args: args?.map(withHome),
    cwd: cwd && withHome(cwd),
    env: env && Object.fromEntries(appended),
  };
}

export function entryOf(given: Server, dialect: Dialect, isVsCodes: boolean): LaunchEntry {
  const server = isVsCodes ? asVsCodeStarts(given) : given;
  const { command, args, env, envFile, cwd, url, headers } = server;
  const type = server.type ?? server.transportType ?? (dialect === "cline" ? "sse" : "http");
  if (command && (!url || type === "stdio")) return { command, args, env, envFile, cwd };
  return { url, headers, oauth: oauthOf(server, dialect), type: type === "sse" ? "sse" : undefined };
}

function oauthOf({ oauth, auth }: Server, dialect: Dialect): LaunchEntry["oauth"] {
  const given = oauth ?? auth ?? {};
  const vscodes = dialect === "vscode" && oauth?.clientId ? vscodeRedirectUrl : undefined;
  const client = {
    clientId: given.clientId || given.CLIENT_ID || undefined,
    clientSecret: given.clientSecret ?? given.CLIENT_SECRET,
    scopes: given.scopes?.filter(Boolean),
    redirectUrl: given.callbackPort ? `http://localhost:${given.callbackPort}/callback` : vscodes,
  };
  return Object.values(client).some(Boolean) ? client : undefined;
}
