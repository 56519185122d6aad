// The files that a run has changed and the writes that a guard can take back, with Undo and Redo.
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { nameSome } from "../../core/policy";
import { count, oneLine } from "../../core/text";
import { guardedWritesOf, type ChangedFile, type RunView } from "../../core/view";
import { send } from "../host";
import { setFollowing } from "../navigation";
import { Button, Icon } from "./controls";

/** A command can change thousands. */
const shownAtFirst = 20;

export function ChangedFiles({ run: view }: { run: RunView }): JSX.Element {
  const { id: run, files, ending } = view;
  const writes = guardedWritesOf(view);
  const standing = writes.filter(({ undo }) => undo !== "done").length;
  const own = files.filter(isOwn);
  const inEffect = own.filter(hasWork);
  const canRedo = files.some((file) => file.canRedo || (file.unsaved && !hasWork(file)));
  const canKeep = inEffect.some(({ isKept }) => !isKept);
  const fate = inEffect.length > 0 ? (canKeep ? "changed" : "kept") : canRedo ? "undone" : "changed";
  const title = [
    files.length > 0 && `${count(fate === "kept" ? inEffect.length : own.length, "file")} ${fate}`,
    standing > 0 && `${count(standing, "write")} can be undone`,
    writes.length > standing && `${count(writes.length - standing, "write")} undone`,
  ];
  const [ticked, setTicked] = useState<string[]>([]);
  const apart = files.filter((file) => file.apart);
  const regenerated = files
    .filter(({ state }) => state === "regenerated")
    .map(({ label }) => oneLine(label, 100));
  // A change may show in no count, as when an empty file is made.
  const canUndo =
    inEffect.length + ticked.length + standing > 0 || (!canRedo && own.length + apart.length > 0);
  const toggle = (path: string): void =>
    setTicked(ticked.includes(path) ? ticked.filter((each) => each !== path) : [...ticked, path]);

  function undo(): void {
    void send({ type: "reverse", direction: "undo", run, ticked });
    setTicked([]);
    // The writes' review comes at the end of the chat.
    if (standing > 0) setFollowing(true);
  }

  return (
    <div class="card changes" role="group" aria-label={files.length > 0 ? "Changed files" : "Writes"}>
      <header>
        <Icon name="diff-multiple" />
        <h3>{title.filter(Boolean).join(", ")}</h3>
        {ending && canKeep && (
          <Button look="link" onPress={() => send({ type: "keep-all", run })}>
            Keep All
          </Button>
        )}
        {ending && canUndo && (
          <Button look="link" onPress={undo}>
            Undo
          </Button>
        )}
        {canRedo && (
          <Button look="link" onPress={() => send({ type: "reverse", direction: "redo", run })}>
            Redo
          </Button>
        )}
      </header>
      <Rows run={run} files={own} />
      {regenerated.length > 0 && (
        <p class="muted">Also changed, and not saved for Undo: {nameSome(regenerated)}.</p>
      )}
      {apart.length > 0 && (
        <p class="muted">
          These changes may be a background job's, or yours. Undo takes back only those that you tick.
        </p>
      )}
      <Rows run={run} files={apart}>
        {({ path, label }: ChangedFile) => (
          <input
            type="checkbox"
            aria-label={`Undo ${oneLine(label, 300)} too`}
            checked={ticked.includes(path)}
            onChange={() => toggle(path)}
          />
        )}
      </Rows>
    </div>
  );
}

function isOwn({ apart, state }: ChangedFile): boolean {
  return apart !== "only" && state !== "regenerated";
}

/** Whether the file, as the user sees it, holds any of the run's work. */
function hasWork(file: ChangedFile): boolean {
  const { added, removed } = file.unsaved ?? file;
  return added + removed > 0 || (!file.unsaved && file.state !== undefined && file.state !== "aside");
}

interface RowsProps {
  run: string;
  files: ChangedFile[];
  /** What goes before a file's name. */
  children?: (file: ChangedFile) => ComponentChildren;
}

function Rows({ run, files, children }: RowsProps): JSX.Element | null {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? files : files.slice(0, shownAtFirst);
  if (files.length === 0) return null;
  return (
    <>
      <ul class="rows">
        {shown.map((file) => (
          <li key={file.path} class={children && "ticked-row"}>
            {children?.(file)}
            <button type="button" onClick={() => void send({ type: "open-change", run, path: file.path })}>
              <span>{oneLine(file.label, 300)}</span>{" "}
              {file.unsaved && <span class="badge warning">unsaved</span>}{" "}
              {file.isKept && <span class="badge quiet">kept</span>} <FileState {...file} />
            </button>
            <Unsaved {...file} />
          </li>
        ))}
      </ul>
      {shown.length < files.length && (
        <Button look="link" onPress={() => setWhole(true)}>
          Show {files.length - shown.length} more
        </Button>
      )}
    </>
  );
}

/** How much of the run's change to a file is on the disk now. */
function FileState({ added, removed, canRedo, state }: ChangedFile): JSX.Element {
  if (state)
    return (
      <span class={`badge ${state === "deleted" ? "bad" : "quiet"}`}>
        {state === "aside" ? "set aside" : state}
      </span>
    );
  if (canRedo && added + removed === 0) return <span class="badge quiet">undone</span>;
  return (
    <>
      {canRedo && <span class="badge quiet">partly undone</span>} <span class="badge good">+{added}</span>{" "}
      <span class="badge bad">−{removed}</span>
    </>
  );
}

function Unsaved({ unsaved }: ChangedFile): JSX.Element | null {
  if (!unsaved) return null;
  const { added, removed } = unsaved;
  const state = added + removed === 0 ? "Undone" : `+${added} −${removed}`;
  return <div class="muted">{state} in the editor, not saved yet</div>;
}
