import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Launch } from "../../core/worker";
import { untilAborted } from "../../system/waiting";
import { Courier } from "./courier";
import type { Link, LinkHost } from "./link";
import { Network } from "./network";

const farewellMs = 1000;

export function httpLink(launch: Extract<Launch, { url: string }>, host: LinkHost): Link {
  const network = new Network(host.env);
  const courier = new Courier(network, host, launch.transport === "sse");
  // Given an `authProvider`, or left to follow redirects, the SDK would send a call again by itself.
  const options = {
    requestInit: { headers: launch.headers, redirect: "manual" as const },
    fetch: (url: string | URL, init?: RequestInit) => courier.fetch(url, init),
  };
  const url = new URL(launch.url);
  const transport =
    launch.transport === "sse"
      ? new SSEClientTransport(url, options)
      : new StreamableHTTPClientTransport(url, options);
  return {
    transport,
    async release() {
      if (transport instanceof StreamableHTTPClientTransport) {
        await untilAborted(transport.terminateSession(), AbortSignal.timeout(farewellMs));
      }
      await Promise.allSettled([transport.close(), network.close()]);
    },
  };
}
