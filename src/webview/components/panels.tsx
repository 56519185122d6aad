// The panels that open below the conversation: workers, acceptance, history and usage.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { spellOutUnseen } from "../../core/approval";
import { describeCost, noSpend, type Spend } from "../../core/model";
import { awaitsAcceptance, describeChangedCode, type AcceptanceItem } from "../../core/policy";
import type { LoadedItem } from "../../core/setup";
import { count, oneLine } from "../../core/text";
import { countWorkers, type WorkerStatus } from "../../core/worker";
import { lookUp, send } from "../host";
import { closePanel, openPanel, reveal, setFollowing, showFromTop } from "../navigation";
import { showMatch } from "../show-match";
import type { ChatListing, Excerpt, Surroundings, UserIntent } from "../protocol";
import { chatSpend, describeContext, showShare, tokensSent } from "../spend-summary";
import { suggest } from "./composer";
import { AnswerBar } from "./answer-bar";
import { Button, Icon, isComposing, isPlainEnter, OpenLink, Refusal, useSender } from "./controls";
import { DiffLines } from "./fields";

function Panel({ title, children }: { title: string; children: ComponentChildren }): JSX.Element {
  const element = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    if (element.current) showFromTop(element.current);
    return () => setFollowing(true);
  }, []);
  return (
    <section
      ref={element}
      class="card panel"
      aria-label={title}
      data-landmark="panel"
      tabIndex={-1}
      onKeyDown={(event) => {
        if (event.key === "Escape" && !isComposing(event)) void closePanel();
      }}
    >
      <header>
        <h2>{title}</h2>
        <Button icon="close" label="Close" onPress={closePanel} />
      </header>
      {children}
    </section>
  );
}

const workerLooks = {
  waiting: { icon: "lock", tone: "warning" },
  starting: { icon: "loading", tone: "quiet" },
  connected: { icon: "circle-filled", tone: "good" },
  down: { icon: "error", tone: "bad" },
};

const remedies = { "sign-in": "Sign In", enable: "Enable", restart: "Restart" };

export function WorkersPanel({ workers }: Surroundings): JSX.Element {
  return (
    <Panel title="Workers">
      {workers.map((worker) => (
        <Worker key={worker.name} {...worker} />
      ))}
      <p class="muted">
        {workers.length > 0
          ? `${countWorkers(workers)} connected.`
          : "No workers yet. A worker is an MCP server."}
      </p>
      <div class="actions links">
        <OpenLink what="new-worker">Add a Worker</OpenLink>
        <OpenLink what="configuration">Open Configuration</OpenLink>
      </div>
    </Panel>
  );
}

function Worker({ name, description, state, reason, remedy, tools, leftOut }: WorkerStatus): JSX.Element {
  return (
    <div class="worker">
      <h3 class={workerLooks[state].tone}>
        <Icon name={workerLooks[state].icon} /> {oneLine(name, 100)} <span class="muted">{state}</span>
      </h3>
      {description && <p class="muted">{oneLine(description, 300)}</p>}
      {reason && <p>{oneLine(reason, 1000)}</p>}
      {remedy && (
        <div class="actions">
          <Button onPress={() => send({ type: "remedy", worker: name, remedy })}>{remedies[remedy]}</Button>
        </div>
      )}
      <ul class="tools">
        {tools.map((tool) => (
          <li key={tool.name}>
            <button
              type="button"
              title={oneLine(tool.description, 500)}
              onClick={() => suggest(`/call ${tool.name} `)}
            >
              <code>{oneLine(tool.name, 100)}</code> <span class="muted">{tool.effect}</span>
            </button>
          </li>
        ))}
      </ul>
      {leftOut?.map((tool) => (
        <p key={tool.name} class="muted">
          {oneLine(`Left out: ${tool.name}. ${tool.reason}`, 500)}
        </p>
      ))}
    </div>
  );
}

const acceptanceTitle = "Workspace configuration";

export function AcceptancePanel({ acceptance, trusted, fault }: Surroundings): JSX.Element {
  // The files can change while this is open. What is accepted must be what was read.
  const [shown, setShown] = useState(acceptance);
  const { error, attempt } = useSender();
  const isOutdated = shown.digest !== acceptance.digest;
  const { items } = isOutdated ? shown : acceptance;
  const files = items.filter(({ loadedBy }) => loadedBy);
  const settings = items.filter(({ loadedBy }) => !loadedBy);
  const waiting = settings.filter(({ change }) => change !== "unchanged");
  const waits = awaitsAcceptance(acceptance);

  async function accept(): Promise<void> {
    if (await attempt({ type: "accept", digest: shown.digest })) reveal("input");
  }

  if (fault)
    return (
      <Panel title={acceptanceTitle}>
        <Refusal error={fault} />
      </Panel>
    );
  return (
    <Panel title={files.length > 0 && waiting.length === 0 ? "Changes to workers' code" : acceptanceTitle}>
      {files.length > 0 && <p>{describeChangedCode(files)}</p>}
      {files.map((item) => (
        <AcceptanceDetails key={item.title} {...item} />
      ))}
      {files.length > 0 && (
        <p class="muted">
          Workers run with your access. To refuse a change, undo the run or edit the file back.
        </p>
      )}
      {waiting.length > 0 && (
        <p>
          {count(waiting.length, "item")} to read before you accept. A worker's command runs on your machine,
          with your access.
        </p>
      )}
      {files.length + waiting.length === 0 && <p>Nothing in this workspace waits to be accepted.</p>}
      {(waiting.length > 0 || files.length === 0) &&
        settings.map((item, index) => <AcceptanceDetails key={index} {...item} />)}
      <AnswerBar>
        <Refusal error={isOutdated ? "Something has changed since this review opened." : error} />
        <div class="actions">
          {isOutdated && <Button onPress={() => setShown(acceptance)}>Show the New Version</Button>}
          {!isOutdated && waits && trusted && (
            <Button look="primary" onPress={accept}>
              Accept
            </Button>
          )}
          {!trusted && (
            <Button onPress={() => send({ type: "open", what: "trust" })}>Trust the Folder First</Button>
          )}
          {waits && <Button onPress={closePanel}>Not Now</Button>}
        </div>
      </AnswerBar>
    </Panel>
  );
}

function AcceptanceDetails({ title: action, detail, change, before, loadedBy }: AcceptanceItem): JSX.Element {
  return (
    <details class="definition" open={change !== "unchanged"}>
      <summary>
        <strong>{spellOutUnseen(action)}</strong>{" "}
        <span class={`badge ${change === "unchanged" ? "quiet" : "warning"}`}>{change}</span>
      </summary>
      {before !== undefined && (
        <>
          <h3 class="caption">Accepted before</h3>
          <pre class="before">{before}</pre>
          <h3 class="caption">Now</h3>
        </>
      )}
      {loadedBy ? (
        <DiffLines lines={detail.split("\n")} />
      ) : (
        <pre class={change === "removed" ? "before" : change === "changed" ? "after" : undefined}>
          {detail}
        </pre>
      )}
    </details>
  );
}

const mostListed = 100;
const when = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function HistoryPanel(surroundings: Surroundings): JSX.Element {
  const [query, setQuery] = useState("");
  const [changes, setChanges] = useState(0);
  const [{ found, error }, setListing] = useState<{ found?: ChatListing[]; error?: string }>({});

  // `workers` is a new array whenever the surroundings change, so a run or a hold also reloads the list.
  useEffect(() => {
    let isWanted = true;
    void lookUp("chats", query).then((listing) => isWanted && setListing(listing));
    return () => (isWanted = false);
  }, [query, changes, surroundings.workers]);

  function onChanged(): void {
    setChanges((before) => before + 1);
    reveal("panel");
  }

  return (
    <Panel title="History">
      <input
        type="text"
        aria-label="Search chats"
        placeholder="Search chats"
        data-first-stop
        value={query}
        onInput={({ currentTarget }) => setQuery(currentTarget.value)}
      />
      <Refusal error={error} />
      {found?.length === 0 && <p class="muted">{query ? "No chat has those words." : "No chats yet."}</p>}
      <ul class="chats">
        {found?.slice(0, mostListed).map((chat) => (
          <ChatEntry key={chat.id} chat={chat} query={query} onChanged={onChanged} />
        ))}
      </ul>
      {found && found.length > mostListed && <p class="muted">Search to find older chats.</p>}
    </Panel>
  );
}

function ChatEntry({
  chat: listing,
  query,
  onChanged,
}: {
  chat: ChatListing;
  query: string;
  onChanged: () => void;
}): JSX.Element {
  const { id: chat, title, updatedAt, match, isOpen, state } = listing;
  const [doing, setDoing] = useState<"renaming" | "deleting">();
  const { error, attempt } = useSender();

  async function change(intent?: UserIntent): Promise<void> {
    if (intent && !(await attempt(intent))) return;
    setDoing(undefined);
    onChanged();
  }

  async function open(): Promise<void> {
    if (!(await attempt({ type: "open-chat", chat }))) return;
    await showMatch(query);
    reveal("input");
  }

  return (
    <li aria-label={title}>
      {doing === "renaming" ? (
        <NameInput
          title={title}
          onDone={(name) => change(name === undefined ? name : { type: "rename-chat", chat, title: name })}
        />
      ) : (
        <button type="button" class="chat-title" aria-current={isOpen} onClick={() => void open()}>
          {title}
          {match && <span class="muted"> {oneLine(match, 120)}</span>}
        </button>
      )}
      <div class="chat-facts">
        <span class="muted">
          {state ? (
            <span class="badge warning">{state === "held" ? "waits for you" : state}</span>
          ) : (
            when.format(updatedAt)
          )}
        </span>
        <Button icon="edit" label="Rename" onPress={() => setDoing("renaming")} />
        <Button
          icon="markdown"
          label="Export to Markdown"
          onPress={() => attempt({ type: "export-chat", chat })}
        />
        <Button icon="trash" label="Delete" onPress={() => setDoing("deleting")} />
      </div>
      {doing === "deleting" && (
        <div class="repeat bad">
          <p role="alert">
            Its text, notes and results will be removed from disk. The ledger keeps its writes.
          </p>
          <div class="actions">
            <Button onPress={() => change({ type: "delete-chat", chat })}>Delete for Good</Button>
            <Button onPress={() => change()}>Keep</Button>
          </div>
        </div>
      )}
      <Refusal error={error} />
    </li>
  );
}

function NameInput({ title, onDone }: { title: string; onDone: (name?: string) => unknown }): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    input.current?.focus();
    input.current?.select();
  }, []);
  return (
    <input
      ref={input}
      type="text"
      aria-label="Chat name"
      defaultValue={title}
      onKeyDown={(event) => {
        if (isPlainEnter(event)) onDone(event.currentTarget.value);
        if (event.key !== "Escape") return;
        event.stopPropagation();
        onDone();
      }}
    />
  );
}

const showNumber = (amount: number): string => amount.toLocaleString("en");

const measures: Record<string, (spend: Spend) => string> = {
  Requests: ({ requests }) => showNumber(requests),
  "Tokens sent": (spend) => showNumber(tokensSent(spend)),
  "Cache hits": (spend) => showShare(spend.cacheRead, tokensSent(spend)),
  "Tokens received": ({ output }) => showNumber(output),
  Cost: describeCost,
};

/** How full the context is and what the chat has cost, in one line that opens the details. */
export function Meter(excerpt: Excerpt): JSX.Element | null {
  const spend = chatSpend(excerpt);
  const { context } = excerpt.view;
  if (spend.requests === 0) return null;
  return (
    <p class="meter">
      <Button look="link" onPress={() => openPanel("usage")}>
        {context && `${describeContext(context)} · `}
        {describeCost(spend)}
      </Button>
    </p>
  );
}

export function UsagePanel(excerpt: Excerpt): JSX.Element {
  const { runs, context, loaded = [] } = excerpt.view;
  const spends = [runs.at(-1)?.spend ?? noSpend, chatSpend(excerpt)];
  return (
    <Panel title="Usage">
      <table class="usage">
        <thead>
          <tr>
            <td />
            <th scope="col">Last run</th>
            <th scope="col">This chat</th>
          </tr>
        </thead>
        <tbody>
          {Object.entries(measures).map(([name, show]) => (
            <tr key={name}>
              <th scope="row">{name}</th>
              {spends.map((spend, index) => (
                <td key={index}>{show(spend)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {context && (
        <p class="muted">
          The context holds {showNumber(context.used)}
          {context.window !== undefined && ` of ${showNumber(context.window)}`} tokens. /compact makes room.
        </p>
      )}
      <LoadedList items={loaded} />
    </Panel>
  );
}

/** What the model has of the user's set-up, and what was kept from it. */
function LoadedList({ items }: { items: LoadedItem[] }): JSX.Element | null {
  if (items.length === 0) return null;
  return (
    <table class="usage loaded">
      <thead>
        <tr>
          <th scope="col">From your set-up</th>
          <th scope="col">Size</th>
        </tr>
      </thead>
      <tbody>
        {items.map((item, index) => (
          <tr key={index}>
            <th scope="row">
              {oneLine(item.label, 200)} <span class="muted">{oneLine(describeLoaded(item), 300)}</span>
            </th>
            <td>{showSize(item)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function describeLoaded({ kind, detail = "" }: LoadedItem): string {
  if (kind === "scoped") return `for ${detail}`;
  if (kind === "left-out") return `left out: ${detail}`;
  if (kind === "worker") return "a worker's instructions";
  return kind === "skills" ? "names and descriptions" : detail;
}

function showSize({ bytes }: LoadedItem): string {
  if (bytes === undefined) return "none";
  return bytes < 1_000 ? `${bytes} B` : `${(bytes / 1_000).toFixed(1)} KB`;
}
