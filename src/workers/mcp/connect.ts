import { LATEST_PROTOCOL_VERSION } from "@modelcontextprotocol/sdk/types.js";
import { errorMessage } from "../../core/text";
import type { Launch } from "../../core/worker";
import { hasCode } from "../../system/files";
import { NeedsPerson, type Connection, type ConnectionHost } from "../connection";
import { Session } from "./session";

export async function connect(launch: Launch, host: ConnectionHost): Promise<Connection> {
  try {
    return await Session.open(launch, host);
  } catch (error) {
    if (wantsNewerProtocol(errorMessage(error))) {
      throw new NeedsPerson(
        `It needs a newer version of MCP than Holdfast speaks (${LATEST_PROTOCOL_VERSION}). ` +
          "Use a release or a setting of the server that still accepts that version.",
      );
    }
    // Configurations often leave out that a server has only the older transport, which refuses a POST here.
    if (launch.transport !== "http" || !hasCode(error, "404", "405")) throw withStatus(error);
    return Session.open({ ...launch, transport: "sse" }, host).catch((fault: unknown) => {
      throw fault instanceof NeedsPerson ? fault : withStatus(error);
    });
  }
}

/** Over HTTP the refusal's code is only part of a message. */
function wantsNewerProtocol(message: string): boolean {
  const offered = /protocol version is not supported: (\d{4}-\d\d-\d\d)/.exec(message)?.[1] ?? "";
  return /-32022\b/.test(message) || offered > LATEST_PROTOCOL_VERSION;
}

/** The SDK's message has the body of an HTTP refusal, which is often empty, and not its status. */
function withStatus(error: unknown): unknown {
  const status = error instanceof Error && "code" in error ? Number(error.code) : 0;
  if (!(status >= 300)) return error;
  return new Error(
    `It answered HTTP ${status}. ${errorMessage(error).replace(/^.*?POSTing to endpoint: /, "")}`,
  );
}
