import type { JSX } from "preact";
import type { Provider } from "../../core/model";
import { oneLine } from "../../core/text";
import { send } from "../host";
import type { ModelStatus, Surroundings } from "../protocol";
import { suggest } from "./composer";
import { Icon, OpenLink } from "./controls";

const commands = [
  { name: "/workers", purpose: "List the tools" },
  { name: "/call", purpose: "Call one by hand" },
  { name: "/dagent", purpose: "Use only workers" },
];

const providers: Record<Provider, { name: string; needs: string }> = {
  anthropic: { name: "Anthropic", needs: "Claude, with your API key" },
  openai: { name: "OpenAI-compatible", needs: "Ollama, OpenRouter and others" },
  vscode: { name: "VS Code's models", needs: "No key needed" },
};

const connectionLooks = { checking: "loading", good: "check", bad: "error" };

export function Welcome({ model, workers }: Surroundings): JSX.Element {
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
      {(Object.keys(providers) as Provider[]).map((provider) => (
        <li key={provider}>
          <button type="button" onClick={() => void send({ type: "choose-provider", provider })}>
            <strong>{providers[provider].name}</strong> <span>{providers[provider].needs}</span>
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
      Using {URL.canParse(address) ? new URL(address).host : providers[provider].name}.{" "}
      <OpenLink what="connection">Check Connection</OpenLink>
    </p>
  );
}
