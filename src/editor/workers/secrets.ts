import type { Workspace } from "../../app/workspace";
import { secretArguments } from "../../core/worker";

const mask = "***";
/** Hiding "1" or "yes" everywhere would leave nothing to read. */
const shortestSecret = 4;

/** Stricter than a worker's own masking: it knows every worker's secrets, and hides the queries of addresses. */
export function secretHider({ config }: Workspace, more: string[] = []): (text: string) => string {
  const known = config
    .current()
    .workers.flatMap(({ launch, secrets = [] }) => [
      ...secrets,
      ...secretArguments("args" in launch ? launch.args : []),
    ]);
  return (text) => hideSecrets(text, [...known, ...more]);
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
