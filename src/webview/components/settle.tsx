import type { JSX } from "preact";
import { Button, Refusal, useSender } from "./controls";

/** Records what the user found out about a write whose outcome is unknown. */
export function Settle({ entry }: { entry: string }): JSX.Element {
  const { error, attempt } = useSender();
  return (
    <>
      <div class="actions">
        <Button onPress={() => attempt({ type: "settle", entry, outcome: "done" })}>It happened</Button>
        <Button onPress={() => attempt({ type: "settle", entry, outcome: "not-run" })}>It did not</Button>
      </div>
      <Refusal error={error} />
    </>
  );
}
