import type { Workspace } from "../../app/workspace";
import type { WorkerSpec } from "../../core/worker";

const mask = "***";
/** Hiding "1" or "yes" everywhere would leave nothing to read. */
const shortestSecret = 4;

export function soundsSecret(name: string): boolean {
  return /token|secret|passw|credential|(key|auth|authorization|[_-]pat)$/i.test(name);
}

/** A worker's log masks its variables and headers. This adds what was typed as a password or put on a command line. */
export function secretHider({ config }: Workspace, more: string[] = []): (text: string) => string {
  const passwords = config
    .workerInputs()
    .flatMap((input) => (input.password ? (config.inputs.valueOf(input) ?? []) : []));
  const inArguments = config.current().workers.flatMap(secretsOnCommandLine);
  return (text) => hideSecrets(text, [...passwords, ...inArguments, ...more]);
}

export function hideSecrets(text: string, secrets: string[]): string {
  return secrets
    .filter((secret) => secret.length >= shortestSecret)
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret)])
    .sort((a, b) => b.length - a.length)
    .reduce((masked, secret) => masked.replaceAll(secret, mask), text)
    .replace(/:\/\/[^\s/]+@/g, `://${mask}@`)
    .replace(/([?&][\w.-]+=)[^\s&"']+/g, `$1${mask}`);
}

/** Finds the values in `--token X`, `--token=X`, `TOKEN=X` and `Authorization: Bearer X`. */
export function secretArguments(args: string[]): string[] {
  return args.flatMap((argument, at) => {
    const before = args[at - 1] ?? "";
    if (/^-[\w-]+$/.test(before) && soundsSecret(before) && !argument.startsWith("-")) return [argument];
    const [, name = "", value = ""] = /^([\w-]+)[=:]\s*(?:Bearer |Basic )?(.+)$/s.exec(argument) ?? [];
    return soundsSecret(name) ? [value] : [];
  });
}

function secretsOnCommandLine({ launch }: WorkerSpec): string[] {
  return launch.transport === "stdio" ? secretArguments(launch.args) : [];
}
