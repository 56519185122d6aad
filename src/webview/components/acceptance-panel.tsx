import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { awaitsAcceptance, type AcceptanceItem } from "../../core/policy";
import { count, withoutControls } from "../../core/text";
import { send } from "../host";
import { reveal } from "../navigation";
import type { Surroundings } from "../protocol";
import { Button, Refusal, useSender } from "./controls";
import { closePanel, Panel } from "./panel";

const title = "Workspace configuration";

export function AcceptancePanel({ acceptance, trusted, fault }: Surroundings): JSX.Element {
  // The files can change while this is open. What is accepted must be what was read.
  const [shown, setShown] = useState(acceptance);
  const { error, attempt } = useSender();
  const isOutdated = shown.digest !== acceptance.digest;
  const { items } = isOutdated ? shown : acceptance;
  const waiting = items.filter(({ change }) => change !== "unchanged");
  const waits = awaitsAcceptance(acceptance);

  async function accept(): Promise<void> {
    if (await attempt({ type: "accept", digest: shown.digest })) reveal("input");
  }

  if (fault)
    return (
      <Panel title={title}>
        <Refusal error={fault} />
      </Panel>
    );
  return (
    <Panel title={title}>
      <p>
        {waits
          ? `${count(waiting.length, "item")} to read before you accept. A worker's command runs on your machine, with your access.`
          : "Nothing in this workspace waits to be accepted."}
      </p>
      {items.map((item, index) => (
        <Item key={index} {...item} />
      ))}
      <Refusal error={isOutdated ? "The configuration has changed since this review opened." : error} />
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
    </Panel>
  );
}

function Item({ title: action, detail, change, before }: AcceptanceItem): JSX.Element {
  return (
    <details class="definition" open={change !== "unchanged"}>
      <summary>
        <strong>{withoutControls(action)}</strong>{" "}
        <span class={`badge ${change === "unchanged" ? "quiet" : "warning"}`}>{change}</span>
      </summary>
      {before !== undefined && (
        <>
          <h3 class="caption">Accepted before</h3>
          <pre class="before">{before}</pre>
          <h3 class="caption">Now</h3>
        </>
      )}
      <pre class={change === "removed" ? "before" : change === "changed" ? "after" : undefined}>{detail}</pre>
    </details>
  );
}
