import * as z from "zod";
import { hostAdvice, hostSyntax } from "../core/hosts";

const strings = z.record(z.string(), z.string());
const text = z.string().min(1);

export const inputSchema = z.strictObject({
  id: text.describe("Workers use it as ${input:ID}."),
  type: z.enum(["promptString", "pickString", "command"]).optional(),
  description: z.string().optional(),
  default: z.string().optional(),
  password: z.boolean().optional(),
  options: z.array(z.union([z.string(), z.object({ label: z.string(), value: z.string() })])).optional(),
});

const oauthSchema = z.strictObject({
  clientId: text.optional(),
  clientSecret: z.string().optional().describe("Best given as ${input:ID} or ${env:NAME}."),
  scopes: z.array(text).optional(),
  redirectUrl: z
    .string()
    .regex(
      /^http:\/\/(127\.0\.0\.1|localhost):\d{1,5}(\/\S*)?$/,
      "Use http://127.0.0.1:PORT/PATH or http://localhost:PORT/PATH",
    )
    .optional()
    .describe(
      "The client's registered redirect address. Default http://127.0.0.1:PORT/callback, on any free port.",
    ),
});

const launchSchema = z.strictObject({
  command: text.optional().describe("The program that starts the worker, over stdio."),
  args: z.array(z.string()).optional(),
  env: strings.optional().describe("Added to a minimal environment. Values may use ${env:NAME}."),
  envFile: text.optional().describe("A file of NAME=value lines. `env` wins over it."),
  cwd: text
    .optional()
    .describe("Defaults to the workspace, or to Holdfast's home for the user's own workers."),
  url: text.optional().describe("The address of a remote worker."),
  headers: strings.optional(),
  oauth: oauthSchema
    .optional()
    .describe("For signing in to a server that does not register clients by itself."),
  type: z.enum(["stdio", "http", "sse"]).optional().describe("Needed only for the older `sse` transport."),
});

const optionsSchema = z.strictObject({
  description: z.string().optional().describe("Shown to the model before each of the worker's tools."),
  timeoutSeconds: z
    .number()
    .positive()
    .max(86_400)
    .optional()
    .describe("How long a call may take. Default 900."),
  exclusive: z.boolean().optional().describe("Makes reads take turns too, as for one mouse or one browser."),
});

const workerSchema = launchSchema
  .extend(optionsSchema.shape)
  .extend({
    effects: z
      .record(text, z.enum(["read", "reversible", "irreversible"]))
      .optional()
      .describe(
        "Overrides the effect of tools, by globs over the worker's own names. The strictest match wins.",
      ),
  })
  .refine(({ command, url }) => !(command && url), 'Give either "command" or "url", not both');

const budgetSchema = z.strictObject({
  of: text
    .optional()
    .describe("A CEL amount over `args`, such as args.amount. Without it, calls are counted."),
  max: z.number().min(0),
  per: z.enum(["run", "hour", "day"]).describe("One run, or the last 60 minutes or 24 hours."),
});

const ruleSchema = z.strictObject({
  tool: text.describe("A glob over tool names, such as orders__*."),
  when: text.optional().describe("A CEL condition over `args`, such as args.amount > 500."),
  then: z
    .enum(["deny", "reject", "ask", "read", "allow"])
    .describe("The strictest matching rule wins, in this order. `read` makes a worker's call a read."),
  reason: z.string().optional().describe("Told to the model and the user."),
  secondPerson: z
    .boolean()
    .optional()
    .describe("For an `ask` rule: someone other than the asker must approve. Needs `ledger`."),
  budget: budgetSchema
    .optional()
    .describe("Limits what an `allow` rule lets through. Past it, you are asked."),
  repeatable: z.boolean().optional().describe("The same call may run again without a warning."),
  command: z
    .string()
    .trim()
    .min(1)
    .optional()
    .describe("For the shell: the first words of a command, such as npm test."),
  access: z
    .enum(["repository", "full"])
    .optional()
    .describe(
      "Lets an `allow` rule cover any line with `repository` access, or also those that run unconfined.",
    ),
});

const limitsSchema = z.strictObject({
  maxParallel: z.int().min(1).optional().describe("How many workers may be busy at once. Default 8."),
  maxSteps: z
    .int()
    .min(1)
    .optional()
    .describe("A run pauses after this many replies of the model. Default 75."),
  maxCostUsd: z
    .number()
    .positive()
    .optional()
    .describe("A run pauses once its estimated cost passes this. Default 10."),
});

/** With a stray space, or with Windows' slashes on another system, a glob would silently protect nothing. */
const pathGlob = z
  .string()
  .trim()
  .min(1)
  .max(1000)
  .overwrite((glob) => glob.replaceAll("\\", "/"));
const globs = z.array(pathGlob).optional();

const filesSchema = z.strictObject({
  secret: globs.describe("Hidden from searches and confined commands. Reading or editing one is held."),
  protected: globs.describe("Editing one is held, and confined commands cannot change it."),
  notSecret: globs.describe("Ordinary files, although their names are those of secrets. `secret` wins."),
  readable: globs.describe("Outside the workspace, yet open to file tools and confined commands."),
});

const host = z.string().trim().regex(hostSyntax, hostAdvice);

const dollars = z.number().min(0).max(100_000);
const priceSchema = z.strictObject({
  input: dollars,
  output: dollars,
  cacheRead: dollars
    .optional()
    .describe("By default a tenth of `input` for Claude, and otherwise all of it."),
  cacheWrite: dollars
    .optional()
    .describe("By default 1.25 times `input` for Claude, and otherwise the same."),
});

const ledgerSchema = z.strictObject({
  url: text
    .max(4_000)
    .describe("A postgres:// address. Best given as ${env:NAME}, since it is a credential."),
  project: text.max(200).describe("Every clone and CI job that gives this name shares one ledger."),
});

export const configSchema = limitsSchema.extend({
  $schema: z.string().optional(),
  workers: z.record(text, workerSchema).optional().describe("MCP servers, by name."),
  rules: z.array(ruleSchema).optional(),
  ledger: ledgerSchema
    .optional()
    .describe("Shares workers' writes, budgets and held calls with a team, through PostgreSQL."),
  files: filesSchema.optional().describe("Globs as for list_files, judged by where a path really leads."),
  hosts: z
    .array(host)
    .optional()
    .describe("Confined commands and workers' reads may reach these hosts unasked."),
  prices: z
    .record(text.max(200), priceSchema)
    .optional()
    .describe("Dollars for a million tokens, by globs over models' names. The last match wins."),
  askForCommands: z
    .boolean()
    .optional()
    .describe(
      "Commands that write in the workspace need a person, a rule or a grant, although Undo covers them.",
    ),
  inputs: z.array(inputSchema).optional().describe("Values to ask the user for, kept in secret storage."),
});

export type Config = z.output<typeof configSchema>;
export type InputEntry = z.output<typeof inputSchema>;
export type LaunchEntry = z.output<typeof launchSchema>;
export type TeamEntry = z.output<typeof ledgerSchema>;
export type WorkerOptions = z.output<typeof optionsSchema>;
export type RuleEntry = z.output<typeof ruleSchema>;
export type ConfigLimits = Required<z.output<typeof limitsSchema>>;

export const defaultLimits: ConfigLimits = { maxParallel: 8, maxSteps: 75, maxCostUsd: 10 };
export const defaultTimeoutSeconds = 900;
