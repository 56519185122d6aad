// Editing a held call: a form made from its tool's schema, or the JSON itself. Both write one draft, as JSON text.
import type { JSX } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { isObject, parseArgs, parseOrNothing } from "../../core/json";
import { oneLine, showJson } from "../../core/text";
import type { Args, JsonSchema } from "../../core/tool";
import { lookUp } from "../host";
import { Button, Refusal } from "./controls";
import { Exact, hasUnseen, languageOf, Value } from "./fields";

interface EditProps {
  hold: string;
  tool: string;
  draft: string;
  /** Why the draft cannot be sent. */
  fault: string | undefined;
  isRaw: boolean;
  onEdit: (draft: string) => void;
}

/** A draft taken apart. While a field is being typed in, its text need not be JSON. */
interface Form {
  draft: string;
  /** As they were when the form was made, so that no field changes its kind under the cursor. */
  first: Args;
  texts: Map<string, string>;
}

export function EditForm({ hold, tool, draft, fault, isRaw, onEdit }: EditProps): JSX.Element {
  const schema = useSchema(hold);
  const kept = useRef<Form>(undefined);
  // It was changed as JSON, or in another window.
  if (kept.current?.draft !== draft) kept.current = takeApart(draft);
  const form = kept.current;
  // Mending the JSON must not swap it for the form in mid-word.
  const [startedBroken] = useState(!form);
  const [added, setAdded] = useState<string>();

  if (isRaw || !form || startedBroken) {
    return (
      <>
        <textarea
          aria-label="Arguments"
          spellcheck={false}
          value={draft}
          onInput={({ currentTarget }) => onEdit(currentTarget.value)}
        />
        <UnseenWarning text={draft} />
        <Refusal error={fault} />
      </>
    );
  }

  const { first, texts } = form;
  const properties = new Map(Object.entries(isObject(schema?.properties) ? schema.properties : {}));
  const schemaOf = (name: string): JsonSchema => [properties.get(name)].find(isObject) ?? {};
  const isRequired = (name: string): boolean => !schema || [schema.required].flat().includes(name);
  const firstOf = (name: string): unknown =>
    Object.hasOwn(first, name) ? first[name] : blankFor(schemaOf(name));
  const absent = [...properties.keys()].filter((name) => !texts.has(name));

  function set(name: string, text: string | undefined): void {
    const next = new Map(texts);
    if (text === undefined) next.delete(name);
    else next.set(name, text);
    kept.current = { draft: putTogether(next), first, texts: next };
    onEdit(kept.current.draft);
  }

  function add(name: string): void {
    setAdded(name);
    set(name, showJson(firstOf(name), 2));
  }

  return (
    <div class="form" role="group" aria-label="Edited call">
      {[...texts].map(([name, text]) => (
        <Field
          key={name}
          name={name}
          text={text}
          first={firstOf(name)}
          schema={schemaOf(name)}
          isCode={languageOf(first, name, tool) !== undefined}
          takesFocus={name === added}
          onChange={(typed) => set(name, typed)}
          onRemove={isRequired(name) ? undefined : () => set(name, undefined)}
        />
      ))}
      <div class="actions links">
        {absent.map((name) => (
          <Button key={name} look="link" onPress={() => add(name)}>
            Add <Value value={name} />
          </Button>
        ))}
      </div>
      {[...texts.values()].every(isJson) && <Refusal error={fault} />}
    </div>
  );
}

/** Undefined until the extension has answered. */
function useSchema(hold: string): JsonSchema | undefined {
  const [schema, setSchema] = useState<JsonSchema>();
  useEffect(() => void lookUp("schema", hold).then(({ found }) => setSchema(found ?? {})), [hold]);
  return schema;
}

function takeApart(draft: string): Form | undefined {
  try {
    const first = parseArgs(draft);
    const texts = Object.entries(first).map(([name, value]) => [name, showJson(value, 2)] as const);
    return { draft, first, texts: new Map(texts) };
  } catch {
    return undefined;
  }
}

/** The brackets keep a faulty field faulty, where `1, "to": "x"` would otherwise become a second argument. */
function putTogether(texts: Form["texts"]): string {
  const members = [...texts].map(
    ([name, text]) => `  ${showJson(name)}: ${isJson(text) ? text.replaceAll("\n", "\n  ") : `<${text}>`}`,
  );
  return `{\n${members.join(",\n")}\n}`;
}

function isJson(text: string): boolean {
  return parseOrNothing(text) !== undefined;
}

/** Without the one that only lets the value be null. */
function branchesOf({ anyOf, oneOf }: JsonSchema): JsonSchema[] {
  return [anyOf, oneOf]
    .flat()
    .filter(isObject)
    .filter(({ type }) => type !== "null");
}

function typesOf(schema: JsonSchema): unknown[] {
  return [schema, ...branchesOf(schema)].flatMap(({ type }) => type ?? []).filter((type) => type !== "null");
}

function choicesOf(schema: JsonSchema): unknown[] | undefined {
  const [only, ...others] = branchesOf(schema);
  return [schema.enum, others.length === 0 && only?.enum].find((each) => Array.isArray(each));
}

/** What a field that has just been added starts with. */
function blankFor(schema: JsonSchema): unknown {
  const blanks: Record<string, unknown> = { number: 0, integer: 0, boolean: false, array: [], object: {} };
  const type = String(typesOf(schema)[0]);
  return schema.default ?? choicesOf(schema)?.[0] ?? (Object.hasOwn(blanks, type) ? blanks[type] : "");
}

interface FieldProps {
  name: string;
  /** The value as JSON, or what has been typed of it. */
  text: string;
  first: unknown;
  schema: JsonSchema;
  isCode: boolean;
  /** The link that added it had the focus, and has gone. */
  takesFocus: boolean;
  onChange: (text: string) => void;
  onRemove?: () => void;
}

function Field({
  name,
  text,
  first,
  schema,
  isCode,
  takesFocus,
  onChange,
  onRemove,
}: FieldProps): JSX.Element {
  const id = useId();
  useLayoutEffect(() => (takesFocus ? document.getElementById(id)?.focus() : undefined), [takesFocus, id]);
  const choices = choicesOf(schema) ?? (typeof first === "boolean" ? [true, false] : undefined);
  // A text box would turn a carriage return into a line feed, so such a string is edited as JSON.
  const isText = typeof first === "string" && !first.includes("\r");
  const isNumber = typeof first === "number";
  const shown = isText ? String(parseOrNothing(text)) : text;
  const fault = isJson(text)
    ? undefined
    : isNumber
      ? "Enter a number, such as 12.5."
      : "This is not valid JSON.";
  const about = typeof schema.description === "string" && oneLine(schema.description, 200);
  const shared = { id, "aria-describedby": `${id}-about`, "aria-invalid": fault !== undefined };
  return (
    <div class={isText && !isCode ? "field text" : "field"}>
      <header>
        <label for={id}>
          <Value value={name} />
        </label>
        {onRemove && (
          <Button look="link" label={`Remove ${oneLine(name, 100)}`} onPress={onRemove}>
            Remove
          </Button>
        )}
      </header>
      {choices ? (
        <select {...shared} value={text} onChange={({ currentTarget }) => onChange(currentTarget.value)}>
          {[...new Set([...choices.map((choice) => showJson(choice, 2)), text])].map((json) => (
            <option key={json} value={json}>
              {json.replace(/^"(?!(?:true|false|null)")([A-Za-z][\w -]*\w)"$/, "$1")}
            </option>
          ))}
        </select>
      ) : (
        <textarea
          {...shared}
          rows={1}
          spellcheck={false}
          inputMode={isNumber ? "decimal" : undefined}
          value={shown}
          onInput={({ currentTarget: { value } }) => onChange(isText ? showJson(value) : value)}
        />
      )}
      <div id={`${id}-about`}>
        <Refusal error={fault} />
        {about && <p class="muted">{about}</p>}
      </div>
      {!choices && <UnseenWarning text={shown} />}
    </div>
  );
}

/** A text box cannot draw the marks. */
function UnseenWarning({ text }: { text: string }): JSX.Element | null {
  if (!hasUnseen(text)) return null;
  return (
    <div class="repeat warning">
      <p class="muted">This has characters that the box does not show:</p>
      <Exact text={text} />
    </div>
  );
}
