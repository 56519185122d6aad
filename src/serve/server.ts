// `holdfast serve`: the gate as an MCP server on stdio. This is a bundle of its own, which no other command loads.
import { isDeepStrictEqual } from "node:util";
import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  inputRequired,
  PROTOCOL_VERSION_META_KEY,
  Server,
  SERVER_INFO_META_KEY,
  type CallToolResult,
  type InputRequiredResult,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { version } from "../../package.json";
import type { ServedGate } from "../app/served";
import type { Workspace } from "../app/workspace";
import { isObject } from "../core/json";
import { errorMessage, oneLine } from "../core/text";
import { digest, newId } from "../system/ids";
import { BatchTimer, defer, untilAborted } from "../system/waiting";
import { ServedCalls, type ServedCall } from "./calls";
import { listTool, toCallToolResult } from "./convert";
import { answerForm, formFor, type Form } from "./forms";
import { checkEnvelope, Wire, type IncomingCall } from "./wire";

const serverInfo = { name: "holdfast", version };
const instructions =
  "These tools pass through Holdfast, which may hold a call until the user approves it. " +
  "For many similar calls, use a script or run_code, so that the user reviews them at once. " +
  "Inside run_code, a tool has the name that this server gives it, with no prefix of yours.";

/** The newer protocol's clients give up on a call that asks ten questions. */
const maxForms = 8;
const longestTimerMs = 2 ** 31 - 1;
const relistMs = 50;

export interface ServeOptions {
  waitMs: number;
  /** Ends the connection, as the end of standard input does. */
  signal: AbortSignal;
  report: (text: string) => void;
}

/** Resolves once the client has gone, and every write that had left has its result. */
export async function serve(workspace: Workspace, gate: ServedGate, options: ServeOptions): Promise<void> {
  const connection = new ClientConnection(workspace, gate, options);
  const wire = new Wire((request) => connection.call(request));
  const { transport } = wire;
  const stdio = serveStdio(({ era }) => connection.newServer(era === "modern"), {
    transport,
    onerror: (error) =>
      options.report(`holdfast: ${oneLine(workspace.files.secrets.mask(errorMessage(error)), 300)}`),
  });
  const closed = defer();
  const { onclose } = transport;
  transport.onclose = () => {
    onclose?.();
    wire.close();
    closed.resolve();
  };
  await untilAborted(closed.promise, options.signal);
  await stdio.close();
  await connection.close(options.report);
}

/** One request for a tool. In the newer protocol, each form ends a round, and the answer comes with the next. */
interface CallRounds {
  request: IncomingCall;
  call: ServedCall;
  forms: Form[];
}

class ClientConnection {
  readonly #workspace: Workspace;
  readonly #gate: ServedGate;
  readonly #calls: ServedCalls;
  readonly #signal: AbortSignal;
  /** Those whose client is showing a form, by the state that it will send back. */
  readonly #betweenRounds = new Map<string, CallRounds>();
  readonly #relist = new BatchTimer(relistMs, () => this.#announceTools());
  #server?: Server;
  /** Undefined while the client has sent nothing but calls, which the newer protocol allows. */
  #isModern?: boolean;
  /** A digest of the tools that the client knows of. */
  #listed?: string;

  constructor(workspace: Workspace, gate: ServedGate, { waitMs, signal }: ServeOptions) {
    this.#workspace = workspace;
    this.#gate = gate;
    this.#signal = signal;
    this.#calls = new ServedCalls(workspace, gate, waitMs);
    for (const { changed } of [workspace.workers, workspace.scripts, workspace.config])
      changed.on(() => this.#relist.start());
  }

  /** A client may probe in the newer protocol and then open in the older, which takes a second server. */
  newServer(isModern: boolean): Server {
    const server = new Server(serverInfo, {
      capabilities: { tools: { listChanged: true } },
      instructions,
      // The SDK's validator is left out of the build. The gate checks arguments, and forms.ts the answers.
      jsonSchemaValidator: {
        getValidator: () => (data) => ({ valid: true, data: data as never, errorMessage: undefined }),
      },
    });
    server.setRequestHandler("tools/list", async () => {
      await this.#workspace.ready(this.#signal);
      const tools = this.#tools();
      this.#listed = digest(tools);
      return { tools };
    });
    this.#isModern = isModern;
    return (this.#server = server);
  }

  async call(request: IncomingCall): Promise<object> {
    const { meta } = request;
    const isModern = this.#isModern ?? PROTOCOL_VERSION_META_KEY in meta;
    if (isModern) checkEnvelope(request);
    const about = isModern ? meta[CLIENT_INFO_META_KEY] : this.#server?.getClientVersion();
    const offers = isModern ? meta[CLIENT_CAPABILITIES_META_KEY] : this.#server?.getClientCapabilities();
    const name = isObject(about) && typeof about.name === "string" ? oneLine(about.name, 100) : "";
    const rounds = this.#begin(request, name || "An unnamed agent");
    const result = await this.#answer(rounds, request, { isModern, showsForms: showsForms(offers) });
    return isModern
      ? { resultType: "complete", ...result, _meta: { [SERVER_INFO_META_KEY]: serverInfo } }
      : result;
  }

  async close(report: ServeOptions["report"]): Promise<void> {
    this.#listed = undefined;
    await this.#calls.close(report);
    this.#relist.cancel();
  }

  #tools(): ReturnType<typeof listTool>[] {
    return this.#gate.tools().map((tool) => listTool(tool, this.#workspace.files.secrets));
  }

  #announceTools(): void {
    const now = this.#listed && digest(this.#tools());
    if (now === this.#listed) return;
    this.#listed = now;
    this.#server?.sendToolListChanged().catch(() => {});
  }

  /** Nothing is awaited here, so calls keep the order in which they arrived. */
  #begin(request: IncomingCall, agent: string): CallRounds {
    const { name, args, fault, requestState, inputResponses } = request;
    const ask = (): ServedCall => this.#calls.ask({ agent, name, args, fault });
    const state = typeof requestState === "string" ? requestState : "";
    const earlier = this.#betweenRounds.get(state);
    const form = earlier?.forms.at(-1);
    if (!earlier || !form || !isSameCall(earlier.request, request))
      return { request, call: ask(), forms: [] };
    this.#betweenRounds.delete(state);
    const { holds } = this.#workspace;
    answerForm(holds, form, isObject(inputResponses) ? inputResponses.approval : undefined);
    // A person can take longer over a form than a call waits.
    const isAnswered = !holds.all().some(({ id }) => id === form.holds[0]?.id);
    return earlier.call.whyParked && isAnswered ? { ...earlier, call: ask() } : earlier;
  }

  async #answer(
    rounds: CallRounds,
    request: IncomingCall,
    client: { isModern: boolean; showsForms: boolean },
  ): Promise<CallToolResult | InputRequiredResult> {
    const { call } = rounds;
    request.onCancel = () => this.#calls.cancel(call);
    const stopReporting = request.sendProgress && call.progress.on(request.sendProgress);
    try {
      while (client.showsForms && !call.hasEnded) {
        const form = this.#nextForm(rounds);
        if (!form) await nextChange(call);
        else if (!client.isModern) await this.#show(form, call);
        else {
          const requestState = newId();
          this.#betweenRounds.set(requestState, rounds);
          return inputRequired({
            inputRequests: { approval: inputRequired.elicit(form.params) },
            requestState,
          });
        }
      }
      return toCallToolResult(await call.ended.promise, call.tool);
    } finally {
      stopReporting?.();
    }
  }

  /** No hold is shown twice, so a form that was cancelled leaves it to the editor and the terminal. */
  #nextForm({ call, forms }: CallRounds): Form | undefined {
    if (forms.length >= maxForms) return undefined;
    const shown = new Set(forms.flatMap(({ holds }) => holds.map(({ id }) => id)));
    const unshown = this.#calls.holdsOf(call).filter(({ id }) => !shown.has(id));
    const form = formFor(this.#workspace, unshown);
    if (form) forms.push(form);
    return form;
  }

  /** In the older protocol the call stays open meanwhile, and the form is taken back once it is not needed. */
  async #show(form: Form, call: ServedCall): Promise<void> {
    const unwanted = new AbortController();
    const stopWatching = call.changed.on(() => {
      if (!this.#calls.holdsOf(call).some(({ id }) => form.holds.some((each) => each.id === id)))
        unwanted.abort();
    });
    const response = await this.#server
      ?.request(
        { method: "elicitation/create", params: form.params },
        { signal: unwanted.signal, timeout: longestTimerMs },
      )
      .catch(() => undefined);
    stopWatching();
    answerForm(this.#workspace.holds, form, response);
  }
}

/** An empty offer means forms, as it did before there was another kind. */
function showsForms(capabilities: unknown): boolean {
  const offer = isObject(capabilities) && capabilities.elicitation;
  return isObject(offer) && (offer.form !== undefined || offer.url === undefined);
}

function isSameCall(one: IncomingCall, other: IncomingCall): boolean {
  return one.name === other.name && isDeepStrictEqual(one.args, other.args);
}

function nextChange({ changed }: ServedCall): Promise<void> {
  const { promise, resolve } = defer();
  return promise.finally(changed.on(resolve));
}
