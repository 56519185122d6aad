// The frame of the page: its banners, the conversation or a welcome, and the footer.
import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Provider } from "../../core/model";
import { openPlan } from "../../core/plan-mode";
import { awaitsAcceptance } from "../../core/policy";
import { count, oneLine } from "../../core/text";
import { type RunView } from "../../core/view";
import { send } from "../host";
import type { Mirrored } from "../mirror";
import { followGrowth, jumpTo, openPanel, setFollowing } from "../navigation";
import type { ModelStatus, PagingDirection, Surroundings } from "../protocol";
import { Composer, suggest } from "./composer";
import { Button, Icon, IsConfigFaulty, OpenLink } from "./controls";
import { JumpToLatest } from "./jump-to-latest";
import { Jobs } from "./jobs";
import { AcceptancePanel, HistoryPanel, Meter, UsagePanel, WorkersPanel } from "./panels";
import { HeldCallsPanel } from "./reviews";
import { Run } from "./run";

export function App(state: Mirrored): JSX.Element {
  const { excerpt, revisions, runningHere, surroundings, holds, waiting, draft } = state;
  const scroller = useRef<HTMLElement>(null);
  useLayoutEffect(() => (scroller.current ? followGrowth(scroller.current) : undefined), []);
  const { view, hasEarlier, hasLater } = excerpt;
  const { panel } = surroundings;
  const isEmpty = view.runs.length === 0;
  const latest = hasLater ? undefined : view.runs.at(-1);
  // An undo or a script may be started from outside the page, which could be scrolled anywhere.
  const startedByHand = runningHere && latest?.kind === "call" ? latest.id : undefined;
  useLayoutEffect(() => {
    if (startedByHand) setFollowing(true);
  }, [startedByHand]);
  const plan = latest?.ending && openPlan(view);
  const isListingHolds = panel === "holds";
  return (
    <IsConfigFaulty.Provider value={surroundings.fault !== undefined}>
      <Banner {...surroundings} />
      <main ref={scroller} aria-label="Conversation" tabIndex={0}>
        <div class="conversation">
          <h1 class="unseen">Holdfast chat</h1>
          {isEmpty && !panel && <Welcome {...surroundings} />}
          <div
            class={runningHere ? "runs busy" : "runs"}
            hidden={isEmpty || panel === "history" || isListingHolds}
          >
            {hasEarlier && (
              <div class="actions turning">
                <PagingButton to="earlier">Show Earlier Messages</PagingButton>
              </div>
            )}
            {view.runs.map((run) => (
              <Run
                key={run.id}
                run={run}
                revision={revisions.get(run.id)}
                isLatest={run === latest}
                isOpenPlan={run === plan}
                runningHere={run === latest && runningHere}
                {...(run === latest && !isListingHolds && { holds, waiting })}
              />
            ))}
            {hasLater && (
              <div class="actions turning">
                <PagingButton to="later">Show Later Messages</PagingButton>
                <PagingButton to="latest">Go to the Latest</PagingButton>
              </div>
            )}
          </div>
          {isListingHolds && (
            <HeldCallsPanel
              holds={holds}
              waiting={waiting}
              teamProblem={surroundings.teamProblem}
              isTeamConnecting={surroundings.isTeamConnecting}
            />
          )}
          {panel === "workers" && <WorkersPanel {...surroundings} />}
          {panel === "acceptance" && <AcceptancePanel {...surroundings} />}
          {panel === "history" && <HistoryPanel {...surroundings} />}
          {panel === "usage" && <UsagePanel {...excerpt} />}
        </div>
      </main>
      <footer>
        {!isEmpty && !panel && holds.length === 0 && <JumpToLatest hasLater={hasLater} />}
        <Jobs jobs={surroundings.jobs} />
        <Composer
          keptDraft={draft}
          runs={view.runs}
          runningHere={runningHere}
          canSteer={runningHere && latest?.kind === "model"}
          surroundings={surroundings}
        />
        <Meter {...excerpt} />
        <p class="unseen" role="status">
          {announce(latest, holds.length)}
        </p>
      </footer>
    </IsConfigFaulty.Provider>
  );
}

function PagingButton({ to, children }: { to: PagingDirection; children: string }): JSX.Element {
  // Scrolls to the end of an earlier page, or the start of a later one, so that reading continues.
  const turn = (): unknown => send({ type: "turn", to }).then(() => jumpTo(to === "later" ? "start" : "end"));
  return <Button onPress={turn}>{children}</Button>;
}

/** A screen reader hears each change of state, rather than every streamed word. */
function announce(run: RunView | undefined, held: number): string | undefined {
  if (held > 0) return `Waiting for you to review ${count(held, "call")}.`;
  return run && (run.ending ? `Run ${run.ending.status}.` : "Run in progress.");
}

/** What needs the user's attention outside this chat, one strip for each matter. */
function Banner(surroundings: Surroundings): JSX.Element {
  const { fault, gateWarnings, heldElsewhere } = surroundings;
  const [warning, ...more] = gateWarnings;
  const problems = { action: "Show Problems", onPress: () => send({ type: "open", what: "problems" }) };
  return (
    <aside aria-label="Needs your attention">
      {heldElsewhere > 0 && (
        <Strip
          tone="warning"
          icon="shield"
          text={`${count(heldElsewhere, "call")} held outside this chat.`}
          action="Go There"
          onPress={() => send({ type: "review-elsewhere" })}
        />
      )}
      {fault && (
        <Strip
          tone="bad"
          icon="error"
          text="Nothing runs until the configuration is mended. Held calls wait."
          {...problems}
        />
      )}
      {!fault && warning && (
        <Strip
          tone="warning"
          icon="warning"
          text={`A rule or guard does not work as written: ${oneLine(warning, 240)}${more.length > 0 ? ` (And ${more.length} more.)` : ""}`}
          {...problems}
        />
      )}
      {!fault && <AcceptanceStrip {...surroundings} />}
    </aside>
  );
}

function AcceptanceStrip({ trusted, acceptance, panel }: Surroundings): JSX.Element | null {
  if (panel === "acceptance" || acceptance.items.length === 0) return null;
  if (!trusted) {
    const text = "This folder is not trusted, so none of its workers can start.";
    const manageTrust = (): unknown => send({ type: "open", what: "trust" });
    return <Strip tone="warning" icon="lock" text={text} action="Manage Trust" onPress={manageTrust} />;
  }
  if (!awaitsAcceptance(acceptance)) return null;
  const isCode = acceptance.items.every(({ change, loadedBy }) => loadedBy ?? change === "unchanged");
  const [text, action] = isCode
    ? ["The model changed code that a worker may load.", "Review Changes"]
    : ["This workspace's configuration waits for you to accept it.", "Review Configuration"];
  const review = (): unknown => openPanel("acceptance");
  return <Strip tone="warning" icon="shield" text={text} action={action} onPress={review} />;
}

interface StripProps {
  tone: "warning" | "bad";
  icon: string;
  text: string;
  action: string;
  onPress: () => unknown;
}

function Strip({ tone, icon, text, action, onPress }: StripProps): JSX.Element {
  return (
    <div class={`banner ${tone}`}>
      <Icon name={icon} />
      <p>
        {text}{" "}
        <Button look="link" onPress={onPress}>
          {action}
        </Button>
      </p>
    </div>
  );
}

// What an empty chat shows

const commands = [
  { name: "/plan", purpose: "Plan before changing" },
  { name: "/workers", purpose: "List the tools" },
  { name: "/call", purpose: "Call one by hand" },
  { name: "/dagent", purpose: "Use only workers" },
];

const providers: Partial<Record<Provider, { name: string; needs: string }>> = {
  anthropic: { name: "Anthropic", needs: "Claude, with your API key" },
  openai: { name: "OpenAI-compatible", needs: "OpenAI, Gemini, Ollama and others" },
  vscode: { name: "VS Code's models", needs: "No key needed" },
};

const connectionLooks = { checking: "loading", good: "check", bad: "error" };

function Welcome({ model, workers }: Surroundings): JSX.Element {
  const hasFailed = model.connection?.state === "bad";
  const needsProvider = model.lacks !== undefined || hasFailed;
  return (
    <section class="welcome" aria-label="Getting started">
      <h2>What needs doing?</h2>
      <p>Reads run at once. Anything that cannot be undone waits for your approval.</p>
      {needsProvider ? <Providers /> : <Commands />}
      <Connection {...model} />
      <div class="actions links">
        {hasFailed && model.address && <OpenLink what="api-key">Set API Key</OpenLink>}
        {hasFailed && <OpenLink what="connection">Check Again</OpenLink>}
        {!needsProvider && <OpenLink what="provider">Change Provider</OpenLink>}
        {workers.length === 0 && <OpenLink what="new-worker">Add a Worker</OpenLink>}
        <OpenLink what="walkthrough">Get Started</OpenLink>
      </div>
    </section>
  );
}

function Commands(): JSX.Element {
  return (
    <ul class="choices">
      {commands.map(({ name, purpose }) => (
        <li key={name}>
          <button type="button" onClick={() => suggest(`${name} `)}>
            <code>{name}</code> <span>{purpose}</span>
          </button>
        </li>
      ))}
    </ul>
  );
}

function Providers(): JSX.Element {
  return (
    <ul class="choices providers" aria-label="Providers">
      {Object.entries(providers).map(([provider, { name, needs }]) => (
        <li key={provider}>
          <button
            type="button"
            onClick={() => void send({ type: "choose-provider", provider: provider as Provider })}
          >
            <strong>{name}</strong> <span>{needs}</span>
          </button>
        </li>
      ))}
    </ul>
  );
}

function Connection({ provider, address, lacks, connection }: ModelStatus): JSX.Element {
  if (connection) {
    return (
      <p class={`notice ${connection.state}`} role="status">
        <Icon name={connectionLooks[connection.state]} />
        <span>{oneLine(connection.message, 400)}</span>
      </p>
    );
  }
  if (lacks) return <p class="muted">/call and scripts need no model.</p>;
  return (
    <p class="muted">
      Using {URL.canParse(address) ? new URL(address).host : providers[provider]?.name}.{" "}
      <OpenLink what="connection">Check Connection</OpenLink>
    </p>
  );
}
