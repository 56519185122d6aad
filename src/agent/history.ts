import type { CallResult } from "../core/call";
import type { Attachment, RunEvent } from "../core/events";
import { describeSettlement } from "../core/ledger";
import type { Block, Message, ModelRequest, OfferedTool } from "../core/model";
import type { LoadedItem } from "../core/setup";
import { inWords, textResult, type Content, type ToolResult } from "../core/tool";

export type CallBlock = Extract<Block, { type: "call" }>;

/**
 * The fold from a chat's events to what the model sees. It only ever appends, since the provider
 * signs and caches everything before each reply.
 */
export class History implements ModelRequest {
  system = "";
  /** Replaced when it grows, so that what is made from it can be kept until then. */
  tools: readonly OfferedTool[] = [];
  messages: Message[] = [];
  readonly pastCallIds = new Set<string>();
  /** Whether the model has given its final answer to the latest request. */
  isAnswered = false;
  /** Whether the model has replied since the latest request. */
  hasReplied = false;
  /** Compacting or branching has taken away things that the model was told of its tools. */
  wasCut = false;
  /** What the model has been given of the user's set-up. */
  loaded: LoadedItem[] = [];
  /** The model had no room for the whole set-up, so this chat gets only its main file. */
  isShortOfRoom = false;
  /** The latest reply's calls in the order asked, until each has its last result. */
  readonly #open = new Map<string, { block: CallBlock; result?: CallResult }>();
  /** What must wait until those results are in. */
  #afterResults: Message[] = [];
  /** These wait for the next request. Putting them before a reply that is on its way would break its signature. */
  #steering: { id?: string; message: Message }[] = [];
  /** Where each run began, to branch from. */
  readonly #starts = new Map<string, { messages: Message[]; length: number }>();
  /** Where each run ended, to go back to. */
  readonly #ends = new Map<string, { messages: Message[]; length: number }>();
  readonly #offersByTool = new Map<string, OfferedTool>();
  readonly #offersByName = new Map<string, OfferedTool>();
  #latestRun?: string;
  #requestAt = 0;
  #summary?: Message;

  get hasSteering(): boolean {
    return this.#steering.length > 0;
  }

  get canCompact(): boolean {
    const length = this.hasReplied ? this.messages.length : this.#requestAt;
    return length > (this.messages[0] === this.#summary ? 1 : 0);
  }

  /** What compacting replaces: everything but a request that the model has yet to see. */
  answeredPart(): Message[] {
    return this.hasReplied ? this.messages : this.messages.slice(0, this.#requestAt);
  }

  /** Those with no result, and scripts that were cut short and can still carry on. */
  unansweredCalls(): CallBlock[] {
    return [...this.#open.values()]
      .filter(({ result }) => !result || result.resumable)
      .map(({ block }) => block);
  }

  /** The latest declaration under which the model knows this tool. */
  offerOf(tool: string): OfferedTool | undefined {
    return this.#offersByTool.get(tool);
  }

  /** The declaration that the model calls by this name. */
  offerNamed(name: string): OfferedTool | undefined {
    return this.#offersByName.get(name);
  }

  apply(event: RunEvent): void {
    switch (event.type) {
      case "run-started":
        this.#start(event);
        break;
      case "steered":
        this.#steering.push({ id: event.id, message: request(event) });
        break;
      case "steering-withdrawn":
        this.#steering = this.#steering.filter(({ id }) => event.id !== undefined && id !== event.id);
        break;
      case "steering-taken":
        this.#takeSteering();
        this.isAnswered = false;
        break;
      case "compacted":
        this.#summary = request({ text: `[Holdfast] ${event.summary}`, attachments: event.attachments });
        this.messages = [this.#summary, ...this.messages.slice(this.answeredPart().length)];
        this.#requestAt = 1;
        this.wasCut = true;
        break;
      case "model-told":
        if (event.role === "user") this.#tell(event.text);
        else this.#append({ role: "system", text: event.text });
        break;
      case "call-settled":
        this.#tell(`About the ${event.tool} call ${event.call}: ${describeSettlement(event.outcome)}`);
        break;
      case "prompt-set":
        this.system = event.system;
        break;
      case "setup-loaded":
        this.loaded = event.items;
        this.isShortOfRoom = event.isShortOfRoom === true;
        break;
      case "tools-offered":
        this.tools = [...this.tools, ...event.tools];
        for (const offered of event.tools) {
          this.#offersByTool.set(offered.tool, offered);
          this.#offersByName.set(offered.name, offered);
        }
        this.wasCut = false;
        break;
      case "thinking-dropped":
        this.messages = this.messages.map(withoutThinking);
        break;
      case "replied":
        this.#closeCalls();
        this.#append({ role: "assistant", blocks: event.blocks });
        for (const block of event.blocks) if (block.type === "call") this.#open.set(block.id, { block });
        for (const id of this.#open.keys()) this.pastCallIds.add(id);
        this.isAnswered = event.final;
        this.hasReplied = true;
        break;
      case "call-ended":
        this.#answer(event.call, event.result);
        break;
    }
  }

  #start(event: Extract<RunEvent, { type: "run-started" }>): void {
    this.#closeCalls();
    this.#takeSteering();
    if (this.#latestRun)
      this.#ends.set(this.#latestRun, { messages: this.messages, length: this.messages.length });
    this.#latestRun = event.run;
    const branch = this.#starts.get(event.replaces ?? "") ?? this.#ends.get(event.restores ?? "");
    if (branch) {
      this.messages = branch.messages.slice(0, branch.length);
      this.wasCut = true;
    }
    this.#starts.set(event.run, { messages: this.messages, length: this.messages.length });
    this.#requestAt = this.messages.length;
    this.isAnswered = false;
    this.hasReplied = event.kind !== "model";
    if (event.kind === "model") this.#append(request(event));
  }

  #takeSteering(): void {
    this.messages.push(...this.#steering.splice(0).map(({ message }) => message));
  }

  #tell(text: string): void {
    this.#append(userSays(`[Holdfast] ${text}`));
  }

  #append(message: Message): void {
    (this.#open.size > 0 ? this.#afterResults : this.messages).push(message);
  }

  #answer(id: string, result: CallResult): void {
    const call = this.#open.get(id);
    if (!call) return;
    call.result = result;
    if (this.unansweredCalls().length === 0) this.#closeCalls();
  }

  /** Even a damaged journal leaves no call without a result, or every later request would be refused. */
  #closeCalls(): void {
    for (const [call, { result }] of this.#open) {
      const told = this.#forModel(result ?? textResult("unknown", "The record of this call was lost."));
      this.messages.push({ role: "tool", call, result: told });
    }
    this.#open.clear();
    this.messages.push(...this.#afterResults);
    this.#afterResults = [];
  }

  #forModel(result: CallResult): ToolResult {
    const content = inWords(result).map((part) => (part.type === "tool" ? this.#reference(part.name) : part));
    return { outcome: result.outcome, content };
  }

  #reference(tool: string): Content {
    const name = this.offerOf(tool)?.name;
    return name
      ? { type: "tool", name }
      : { type: "text", text: `${tool} has just connected. Search again to load it.` };
  }
}

function request({ text, attachments = [] }: { text: string; attachments?: Attachment[] }): Message {
  const attached = attachments.flatMap(({ label, content }): Content[] => [
    { type: "text", text: `[Attached: ${label}]` },
    ...content,
  ]);
  return { role: "user", content: text.trim() ? [...attached, { type: "text", text }] : attached };
}

export function userSays(text: string): Message {
  return { role: "user", content: [{ type: "text", text }] };
}

function withoutThinking(message: Message): Message {
  if (message.role !== "assistant") return message;
  return { ...message, blocks: message.blocks.filter(({ type }) => type !== "thinking") };
}
