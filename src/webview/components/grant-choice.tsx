import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { GrantRequest, Hold } from "../../core/approval";
import { spellOutUnseen } from "../call-summary";
import { Button } from "./controls";

interface GrantProps {
  hold: Hold;
  onGrant: (grant: GrantRequest) => unknown;
}

export function GrantChoice({ hold, onGrant }: GrantProps): JSX.Element {
  const [repeatable, setRepeatable] = useState(false);
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => {
    element.current?.scrollIntoView({ block: "nearest" });
  }, []);
  return (
    <div ref={element} class="grant" role="group" aria-label="Always allow">
      <Terms {...hold} />
      <label>
        <input type="checkbox" checked={repeatable} onChange={() => setRepeatable(!repeatable)} />
        Let it repeat without asking
      </label>
      <div class="actions">
        <Button onPress={() => onGrant({ scope: "chat", repeatable })}>In this chat</Button>
        <Button onPress={() => onGrant({ scope: "workspace", repeatable })}>In this workspace</Button>
      </div>
    </div>
  );
}

function Terms({ grantCommands }: Hold): JSX.Element {
  if (!grantCommands) return <p>Approves this call, and later calls to this tool with any arguments.</p>;
  return (
    <>
      <p>Approves this call, and later commands that start with these words, whatever follows them:</p>
      <pre>{spellOutUnseen(grantCommands.commands.join("\n"))}</pre>
      {grantCommands.fullAccess ? (
        <p class="repeat bad">
          They will run with full access: outside the sandbox, with the network and all your files.
        </p>
      ) : (
        <p class="muted">They can change files in this workspace. Full access still needs your approval.</p>
      )}
    </>
  );
}
