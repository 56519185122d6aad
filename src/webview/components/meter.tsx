import type { JSX } from "preact";
import { describeCost, noSpend, type Spend } from "../../core/spend";
import type { Excerpt } from "../protocol";
import { chatSpend, describeContext, showShare, tokensSent } from "../spend-summary";
import { Button } from "./controls";
import { openPanel, Panel } from "./panel";

const whole = (amount: number): string => amount.toLocaleString("en");

const measures: Record<string, (spend: Spend) => string> = {
  Requests: ({ requests }) => whole(requests),
  "Tokens sent": (spend) => whole(tokensSent(spend)),
  "Cache hits": (spend) => showShare(spend.cacheRead, tokensSent(spend)),
  "Tokens received": ({ output }) => whole(output),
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
  const { runs, context } = excerpt.view;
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
          The context holds {whole(context.used)}
          {context.window !== undefined && ` of ${whole(context.window)}`} tokens. /compact makes room.
        </p>
      )}
    </Panel>
  );
}
