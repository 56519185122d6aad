import type { JSX } from "preact";
import { send } from "../host";
import type { Surroundings } from "../protocol";
import { suggest } from "./composer";
import { Button } from "./controls";

const commands = [
  { name: "/workers", purpose: "List the tools" },
  { name: "/call", purpose: "Call one by hand" },
  { name: "/dagent", purpose: "Use only workers" },
  { name: "/new", purpose: "Start a new chat" },
];

export function Welcome({ hasKey, workers }: Surroundings): JSX.Element {
  return (
    <section class="welcome" aria-label="Getting started">
      <h1>What needs doing?</h1>
      <p>Reads run at once. Anything that cannot be undone waits for your approval.</p>
      <ul class="commands">
        {commands.map(({ name, purpose }) => (
          <li key={name}>
            <button type="button" onClick={() => suggest(`${name} `)}>
              <code>{name}</code> <span>{purpose}</span>
            </button>
          </li>
        ))}
      </ul>
      {!hasKey && <p>Asking the model needs an API key. /workers and /call work without one.</p>}
      <div class="actions">
        {!hasKey && (
          <Button look="primary" onPress={() => send({ type: "open", what: "api-key" })}>
            Set API Key
          </Button>
        )}
        {workers.length === 0 && (
          <Button onPress={() => send({ type: "open", what: "configuration" })}>Add a Worker</Button>
        )}
      </div>
    </section>
  );
}
