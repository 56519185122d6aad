import {
  findNodeAtLocation,
  getNodeValue,
  parseTree,
  printParseErrorCode,
  type Node,
  type ParseError,
} from "jsonc-parser";
import type * as z from "zod";
import type { FilePosition, Problem } from "../core/policy";
import { errorMessage, shorten } from "../core/text";
import { readSmallFile } from "../system/files";

const maxProblems = 50;

type JsonPath = PropertyKey[];

/** A file of JSON with comments that knows the line of each of its values. A missing file is an empty object. */
export class JsonFile {
  readonly file: string;
  readonly problems: Problem[] = [];
  /** Undefined when the file cannot be parsed. */
  readonly value: unknown;
  #lineEnds: number[] = [];
  #root?: Node;

  constructor(file: string) {
    this.file = file;
    try {
      this.#parse(readSmallFile(file) ?? "");
      if (this.problems.length === 0) this.value = this.#root ? getNodeValue(this.#root) : {};
    } catch (error) {
      this.report([], `The file cannot be read: ${errorMessage(error)}`);
    }
  }

  /** The value at `path` if it fits the schema. Otherwise each fault is reported on its line. */
  check<Schema extends z.ZodType>(
    schema: Schema,
    value: unknown,
    path: JsonPath = [],
  ): z.output<Schema> | undefined {
    // Compiling a parser would take longer than the one use of it.
    const { data, error } = schema.safeParse(value, { jitless: true });
    for (const issue of error?.issues ?? []) {
      const at = [...path, ...issue.path];
      if (issue.code !== "unrecognized_keys")
        this.report(at, `${at.join(".") || "The file"}: ${issue.message}.`);
      else for (const key of issue.keys) this.report([...at, key], `"${key}" is not a known key here.`);
    }
    return data;
  }

  /** A value that is missing is placed on the line of what should hold it. */
  placeOf(path: JsonPath): FilePosition {
    const node = this.#root && findNodeAtLocation(this.#root, path as (string | number)[]);
    if (!node && path.length > 0) return this.placeOf(path.slice(0, -1));
    return this.#placeAt((node?.parent?.type === "property" ? node.parent : node)?.offset ?? 0);
  }

  report(path: JsonPath, message: string): void {
    if (this.problems.length < maxProblems) this.#reportAt(this.placeOf(path), message);
  }

  #parse(text: string): void {
    this.#lineEnds = Array.from(text.matchAll(/\r\n?|\n/g), ({ index }) => index);
    const errors: ParseError[] = [];
    this.#root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
    const [first] = errors;
    if (first) {
      const fault = printParseErrorCode(first.error)
        .replace(/\B(?=[A-Z])/g, " ")
        .toLowerCase();
      this.#reportAt(this.#placeAt(first.offset), `This is not valid JSON: ${fault}.`);
    } else if (this.#root) this.#reportDuplicates(this.#root);
  }

  /** A second "rules" would silently replace the first. */
  #reportDuplicates({ type, children = [] }: Node): void {
    const seen = new Set<string>();
    for (const child of children) {
      const key = String(child.children?.[0]?.value);
      if (type === "object" && seen.has(key))
        this.#reportAt(this.#placeAt(child.offset), `"${key}" is given twice.`);
      seen.add(key);
      this.#reportDuplicates(child);
    }
  }

  #reportAt(place: FilePosition, message: string): void {
    if (this.problems.length < maxProblems)
      this.problems.push({ ...place, severity: "error", message: shorten(message, 500) });
  }

  #placeAt(offset: number): FilePosition {
    const index = this.#lineEnds.findIndex((end) => end >= offset);
    return { file: this.file, line: (index < 0 ? this.#lineEnds.length : index) + 1 };
  }
}
