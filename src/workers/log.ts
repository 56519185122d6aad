import { shorten, withoutControls } from "../core/text";
import { secretArguments, type WorkerSpec } from "../core/worker";

const maxLines = 1000;
const maxLineLength = 2000;
/** Masking values such as "1" or "true" would hide more than it protects. */
const shortestSecret = 6;

/** A worker's latest output. Any configured variable or header may be a secret, so all are masked. */
export class WorkerLog {
  readonly #lines: string[] = [];
  #secrets: string[] = [];

  constructor({ launch, secrets = [] }: WorkerSpec) {
    for (const secret of [...secretsOf(launch), ...secrets]) this.hide(secret);
  }

  hide(secret: string): void {
    const parts = secret.split(/\r?\n/).flatMap((line) => [line, JSON.stringify(line).slice(1, -1)]);
    const all = new Set([...this.#secrets, ...parts.filter((part) => part.length >= shortestSecret)]);
    this.#secrets = [...all].sort((a, b) => b.length - a.length);
  }

  mask(text: string): string {
    return this.#secrets.reduce((masked, secret) => masked.replaceAll(secret, "***"), text);
  }

  add(line: string): void {
    const shown = withoutControls(shorten(this.mask(line), maxLineLength));
    // Copied, because a slice of a huge line would keep all of that line in memory.
    this.#lines.push(Buffer.from(`${new Date().toISOString()} ${shown}`).toString());
    if (this.#lines.length > maxLines) this.#lines.shift();
  }

  text(): string {
    return this.#lines.join("\n");
  }
}

function secretsOf(launch: WorkerSpec["launch"]): string[] {
  if (launch.transport === "none") return [];
  if (launch.transport === "stdio") {
    const variables = Object.entries(launch.env).flatMap(([name, value]) =>
      /^path$/i.test(name) ? [] : [value],
    );
    return [...variables, ...secretArguments(launch.args)];
  }
  const headers = Object.values(launch.headers).flatMap((value) => [value, value.replace(/^\w+ /, "")]);
  const { password, searchParams } = new URL(launch.url);
  return [...headers, launch.oauth?.clientSecret ?? "", password, ...searchParams.values()];
}
