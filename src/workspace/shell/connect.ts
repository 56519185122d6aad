// How a sandbox is given the network that network.ts has prepared for it.
import { join } from "node:path";
import type { NetworkAccess } from "./network";
import { proxyPort } from "./sockets";

/** bubblewrap's arguments for a network with nothing in it. The sandbox proper is then made inside. */
export const emptyNetwork = ["--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "--die-with-parent"];

interface Program {
  command: string;
  args: string[];
}

interface RelayedRequest {
  network?: NetworkAccess;
  linux?: { bubblewrap: string };
  workspace: { assets: string };
}

/** Whether the sandbox shares the relay's network, and so must not make one of its own. */
export function hasRelay({ network, linux }: RelayedRequest): boolean {
  return linux !== undefined && network !== undefined && "relayFolder" in network;
}

/** Puts the relay before the program, if there is to be one. The program keeps its first `descriptors`. */
export function behindRelay(
  request: RelayedRequest,
  { command, args }: Program,
  descriptors: number,
): Program {
  const { network, linux, workspace } = request;
  if (!linux || !network || !("relayFolder" in network)) return { command, args };
  const relay = [
    process.execPath,
    join(workspace.assets, "relay.js"),
    network.relayFolder,
    String(descriptors),
  ];
  return {
    command: linux.bubblewrap,
    args: [...emptyNetwork, "--setenv", "ELECTRON_RUN_AS_NODE", "1", ...relay, command, ...args],
  };
}

/** Adds the variables that lead programs to the relay's proxy. On macOS the library sets its own. */
export function withProxy(
  variables: Record<string, string>,
  network: NetworkAccess | undefined,
): Record<string, string> {
  if (!network || !("relayFolder" in network) || !network.hasProxy) return variables;
  const address = `http://127.0.0.1:${proxyPort}`;
  const common = { http_proxy: address, https_proxy: address, no_proxy: "localhost,127.0.0.1,::1" };
  // Java reads none of the usual variables.
  const forJava = ["http", "https"].map(
    (each) => `-D${each}.proxyHost=127.0.0.1 -D${each}.proxyPort=${proxyPort}`,
  );
  return {
    ...variables,
    ...common,
    ...Object.fromEntries(Object.entries(common).map(([name, value]) => [name.toUpperCase(), value])),
    NODE_USE_ENV_PROXY: "1",
    YARN_HTTP_PROXY: address,
    YARN_HTTPS_PROXY: address,
    MAVEN_OPTS: [variables.MAVEN_OPTS, ...forJava, "-Daether.connector.http.useSystemProperties=true"].join(
      " ",
    ),
    GRADLE_OPTS: forJava.join(" "),
  };
}

interface MacNetworkOptions {
  httpProxyPort?: number;
  proxyAuthToken?: string;
  allowLocalPorts?: number[];
}

export function macNetworkOptions(network: NetworkAccess | undefined): MacNetworkOptions {
  if (!network || "relayFolder" in network) return {};
  const { ports, proxy } = network;
  return { allowLocalPorts: ports, httpProxyPort: proxy?.port, proxyAuthToken: proxy?.token };
}

/** Lets a job listen on the ports that it named. The library's own switch would open every port of the machine. */
export function withMacListening(wrapped: string, network: NetworkAccess | undefined): string {
  if (!network || "relayFolder" in network || !network.mayListen) return wrapped;
  return network.ports.reduce((line, port) => {
    const outbound = `(allow network-outbound (remote ip "localhost:${port}"))`;
    if (!line.includes(outbound)) throw new Error("The sandbox library's profile was not recognised.");
    return line.replace(
      outbound,
      `${outbound}\n(allow network-bind network-inbound (local ip "localhost:${port}"))`,
    );
  }, wrapped);
}
