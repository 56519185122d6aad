// A command that passes no proxy meets an empty network, and lookups.ts does not hear of all that it tried to reach.
// So that is also read from its complaints.
import { nameSome } from "../../core/policy";

const soundsOffline =
  /network is unreachable|resolve host|name resolution|dns error|unknown ?host|EAI_AGAIN|ENOTFOUND|ENETUNREACH|dial (tcp|udp)/i;
const soundsClosed = /connection refused|ECONNREFUSED|(failed|could ?n.t|unable|can.t) (to )?connect/i;
/** A search of the code may print those words too. These are whole messages. */
const isSurelyOffline =
  /could not resolve host:|failure in name resolution|getaddrinfo (EAI_AGAIN|ENOTFOUND) \w+[.-]\w/i;
const namedHost =
  /(?:resolve host(?:name)?:? |EAI_AGAIN |ENOTFOUND |lookup |unknown ?host(?:Exception:)? |host='|https?:\/\/)((?:[\w-]+\.)+[a-z]{2,})\b/gi;

interface CommandEnding {
  output: string;
  /** A line such as `npm install | tail` succeeds though its download failed. */
  hasFailed: boolean;
  mirrors: () => string[];
  /** A sentence for each job that has failed. */
  failedJobs: string[];
}

export function refusedHosts(hosts: string[]): string {
  return `The sandbox refused to connect to ${nameSome(hosts)}. Add what is needed to \`hosts\`.`;
}

export function networkHint({ output, hasFailed, mirrors, failedJobs }: CommandEnding): string | undefined {
  const lines = output.slice(-24_000).split("\n");
  const complaints = lines.filter((line) => (hasFailed ? soundsOffline : isSurelyOffline).test(line));
  if (complaints.length > 0) {
    const hosts = [...new Set([...complaints.join("\n").matchAll(namedHost)].map(([, host = ""]) => host))];
    const ofUser = hosts.length > 0 ? [] : mirrors();
    return [
      "It ran confined, so it reaches only what `hosts` names, through the proxy in $HTTPS_PROXY.",
      ...(hosts.length > 0 ? [`It could not reach ${nameSome(hosts)}.`] : []),
      ...(ofUser.length > 0 ? [`The user's package managers are set to use ${nameSome(ofUser)}.`] : []),
    ].join(" ");
  }
  if (!hasFailed || !lines.some((line) => soundsClosed.test(line))) return undefined;
  return [
    "It ran confined, so it reaches only jobs' ports, and the ports that `hosts` names as localhost:PORT.",
    ...failedJobs,
  ].join(" ");
}
