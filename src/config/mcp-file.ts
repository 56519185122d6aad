import * as z from "zod";
import { isObject } from "../core/json";
import { launchClause, type Clause, type Dialect, type Reading } from "./clauses";
import { JsonFile } from "./json-file";
import { inputSchema, type LaunchEntry } from "./schema";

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
/** A client that was registered for VS Code allows this address. */
const vscodeRedirectUrl = "http://127.0.0.1:33418/";

/** Only these keys are read, so no other tool's auto-approvals or helper commands can come along. */
const serverSchema = z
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

const notHonoured = {
  sandboxEnabled: "Holdfast starts this worker without a sandbox.",
  headersHelper: 'Holdfast never runs "headersHelper". Give "headers" instead.',
};

/** Reads another tool's list of MCP servers. It holds no rules, so a fault costs only the server that has it. */
export function readMcpFile(file: string, dialect: Dialect): Reading {
  const json = new JsonFile(file);
  const root =
    json.value === undefined ? undefined : json.check(z.record(z.string(), z.unknown()), json.value);
  const inputs = json.check(z.array(inputSchema.strip()).optional(), root?.inputs, ["inputs"]) ?? [];
  const clauses: Clause[] = [];
  for (const list of ["servers", "mcpServers"]) {
    const servers =
      json.check(z.record(z.string().min(1), z.unknown()).optional(), root?.[list], [list]) ?? {};
    for (const [worker, given] of Object.entries(servers)) {
      const server = json.check(serverSchema, given, [list, worker]);
      if (!server || server.disabled) continue;
      const place = json.placeOf([list, worker]);
      clauses.push(launchClause({ worker, dialect, place }, toEntry(server, dialect), inputs));
      if (dialect === "cline" && typeof server.timeout === "number" && server.timeout > 0) {
        clauses.push({ kind: "options", worker, value: { timeoutSeconds: server.timeout }, place });
      }
      for (const [key, warning] of Object.entries(notHonoured)) {
        if (isObject(given) && given[key]) json.report([list, worker, key], warning);
      }
    }
  }
  return { clauses, problems: json.problems.map((problem) => ({ ...problem, severity: "warning" })) };
}

function toEntry(server: z.output<typeof serverSchema>, dialect: Dialect): LaunchEntry {
  const { command, args, env, envFile, cwd, url, headers } = server;
  const type = server.type ?? server.transportType ?? (dialect === "cline" ? "sse" : "http");
  if (command && (!url || type === "stdio")) return { command, args, env, envFile, cwd };
  return { url, headers, oauth: oauthOf(server, dialect), type: type === "sse" ? "sse" : undefined };
}

function oauthOf({ oauth, auth }: z.output<typeof serverSchema>, dialect: Dialect): LaunchEntry["oauth"] {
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
