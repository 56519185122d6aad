// What a call's card shows under its heading: a glimpse while it is closed, and everything once it is opened.
import type { ComponentChildren, JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { describeAuthority, type Verdict } from "../../core/call";
import { diffLines } from "../../core/diff";
import { findInexactNumber, findTooDeep, isObject, parseOrNothing } from "../../core/json";
import { count, oneLine, shorten, showJson, withoutControls } from "../../core/text";
import { inWords, resultText } from "../../core/tool";
import type { CallView } from "../../core/view";
import { asTerminalShows, commandOf, outputOf } from "../call-words";
import { Button } from "./controls";
import { Code, DiffLines, Fields, Member } from "./fields";
import { TextWithPlaces } from "./reply";

const outputLinesGlimpsed = 6;
const diffLinesGlimpsed = 8;
const longestLineGlimpsed = 300;

/** The start of an edit's diff, or the end of what a command or a running script has printed. */
export function Glimpse({
  call,
  onShowAll,
}: {
  call: CallView;
  onShowAll: (event: Event) => void;
}): JSX.Element | null {
  const { result, log = "", sentAt } = call;
  const diff = useDiff(call);
  if (diff && result?.outcome !== "done") return null;
  const printed = result ? (commandOf(call) && sentAt ? outputOf(call) : "") : log;
  const all = diff ?? (printed.trim() ? asTerminalShows(printed).split("\n") : []);
  if (all.length === 0) return null;
  const some = diff ? all.slice(0, diffLinesGlimpsed) : all.slice(-outputLinesGlimpsed);
  const lines = some.map((line) => shorten(line, longestLineGlimpsed));
  return (
    <div class="glimpse">
      {diff ? (
        <DiffLines lines={lines} />
      ) : (
        <pre class={call.nests ? "terminal wrapped" : "terminal"} tabIndex={0}>
          {lines.join("\n")}
        </pre>
      )}
      {all.length > lines.length && (
        <button type="button" class="link" onClick={onShowAll}>
          Show all {count(all.length, "line")}
        </button>
      )}
    </div>
  );
}

/** An edit quotes only a part of its file, so the lines have no numbers. */
function useDiff({ tool, args }: CallView): string[] | undefined {
  const { old, new: fresh } = args;
  return useMemo(() => {
    if (tool !== "edit_file" || typeof old !== "string" || typeof fresh !== "string") return undefined;
    const end = [old, fresh].every((text) => text === "" || text.endsWith("\n")) ? "" : "\n";
    const lines = diffLines(old + end, fresh && fresh + end);
    return lines?.slice(1).map((line) => (line.startsWith("@") ? " ⋯" : line));
  }, [tool, old, fresh]);
}

export function CallDetails(call: CallView): JSX.Element {
  const { askedAt, authority } = call;
  const [isRaw, setRaw] = useState(false);
  return (
    <div class="particulars">
      {isRaw ? <RawCall {...call} /> : <ReadableCall {...call} />}
      <div class="actions links">
        <span class="muted">
          {new Date(askedAt).toLocaleTimeString()}
          {authority &&
            ["person", "reversible"].includes(authority.by) &&
            `, ${describeAuthority(authority)}`}
        </span>
        <Button look="link" onPress={() => setRaw(!isRaw)}>
          {isRaw ? "Hide JSON" : "Show JSON"}
        </Button>
      </div>
    </div>
  );
}

function ReadableCall(call: CallView): JSX.Element {
  const { tool, args, log } = call;
  const diff = useDiff(call);
  const { old: _old, new: _new, ...besideDiff } = args;
  const output = outputOf(call);
  // A command's log is its output, which the result has too.
  const isCommand = commandOf(call) !== undefined;
  const hasLog = log && !(isCommand && output) && !output.includes(log.trim());
  return (
    <>
      {Object.keys(args).length > 0 && (
        <Part>
          <Fields args={diff ? besideDiff : args} tool={tool} />
        </Part>
      )}
      {diff && (
        <Part>
          <DiffLines lines={diff} />
        </Part>
      )}
      {hasLog && <Printed caption={isCommand ? "Output" : "Log"} text={log} />}
      {output &&
        (isCommand ? (
          <Printed caption="Output" text={output} />
        ) : (
          <Result text={output} isError={call.result?.outcome !== "done"} />
        ))}
    </>
  );
}

function Result({ text, isError }: { text: string; isError: boolean }): JSX.Element {
  const value = parseOrNothing(text);
  // Parsing would round a long number.
  const isData = (isObject(value) || Array.isArray(value)) && !findInexactNumber(text) && !findTooDeep(value);
  const shown = asTerminalShows(text);
  return (
    <Part caption="Result">
      {isData ? <Member value={value} /> : <pre>{isError ? <TextWithPlaces text={shown} /> : shown}</pre>}
    </Part>
  );
}

function Printed({ caption, text }: { caption: string; text: string }): JSX.Element {
  return (
    <>
      <h3 class="caption">{caption}</h3>
      <pre class="terminal part" tabIndex={0}>
        {asTerminalShows(text)}
      </pre>
    </>
  );
}

const verdictMeanings: Record<Verdict, string> = {
  RUN: "passed the gate",
  HOLD: "held for approval, and not sent",
  DEDUP: "had already run, so it was not sent again",
  REJECT: "its arguments were refused",
  DENY: "the tool is not available to this caller",
};

function RawCall({ tool, args, result, hold }: CallView): JSX.Element {
  const verdict = hold ? "HOLD" : result?.verdict;
  return (
    <>
      <Part caption={oneLine(tool, 100)}>
        <Code text={showJson(args, 2)} language="json" />
      </Part>
      {result && (
        <Part caption="The result, word for word">
          <pre>{withoutControls(resultText({ content: inWords(result) }))}</pre>
        </Part>
      )}
      {verdict && (
        <p class="muted">
          <code>{verdict}</code>: {verdictMeanings[verdict]}
        </p>
      )}
    </>
  );
}

function Part({ caption, children }: { caption?: string; children: ComponentChildren }): JSX.Element {
  return (
    <>
      {caption && <h3 class="caption">{caption}</h3>}
      <div class="part" tabIndex={0}>
        {children}
      </div>
    </>
  );
}
