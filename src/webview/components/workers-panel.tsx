import type { JSX } from "preact";
import { oneLine } from "../../core/text";
import { countWorkers, type WorkerStatus } from "../../core/worker";
import { send } from "../host";
import type { Surroundings } from "../protocol";
import { suggest } from "./composer";
import { Button, Icon, OpenLink } from "./controls";
import { Panel } from "./panel";

const looks = {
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
      <h3 class={looks[state].tone}>
        <Icon name={looks[state].icon} /> {oneLine(name, 100)} <span class="muted">{state}</span>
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
