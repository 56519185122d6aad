import type { JSX } from "preact";
import { count, oneLine } from "../../core/text";
import type { RunView } from "../../core/view";
import { send } from "../host";
import { Button, Icon } from "./controls";

export function ChangedFiles({ run: { id: run, files, ending } }: { run: RunView }): JSX.Element {
  return (
    <div class="card changes" role="group" aria-label="Changed files">
      <header>
        <Icon name="diff-multiple" />
        <h3>{count(files.length, "file")} edited</h3>
        {ending && (
          <>
            <Button look="link" onPress={() => send({ type: "reverse", direction: "undo", run })}>
              Undo
            </Button>
            <Button look="link" onPress={() => send({ type: "reverse", direction: "redo", run })}>
              Redo
            </Button>
          </>
        )}
      </header>
      <ul class="rows">
        {files.map(({ path, label, added, removed }) => (
          <li key={path}>
            <button type="button" onClick={() => void send({ type: "open-change", run, path })}>
              <span>{oneLine(label, 300)}</span> <span class="badge good">+{added}</span>{" "}
              <span class="badge bad">−{removed}</span>
            </button>
          </li>
        ))}
      </ul>
    </div>
  );
}
