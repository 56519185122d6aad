// PostgreSQL's own parser, compiled to WebAssembly. The package's wrapper loads it asynchronously, but the gate
// may not wait between a call being asked and its taking a place, so the module is started here.
import { readFileSync } from "node:fs";

interface Instance {
  compiledWasm: WebAssembly.Module;
  _malloc(bytes: number): number;
  _free(address: number): void;
  _wasm_parse_query_raw(sql: number): number;
  _wasm_free_parse_result(result: number): void;
  getValue(address: number, type: "i32"): number;
  stringToUTF8(text: string, address: number, bytes: number): void;
  UTF8ToString(address: number): string;
}

/** The result is a C struct, with the tree's address first and an error's here. */
const errorOffset = 8;

let compiledWasm: WebAssembly.Module | undefined;
let instance: Instance | undefined;

/** The syntax tree, or undefined if PostgreSQL would not parse this. */
export function parse(sql: string): unknown {
  const parser = (instance ??= start());
  try {
    const bytes = Buffer.byteLength(sql) + 1;
    const text = parser._malloc(bytes);
    parser.stringToUTF8(sql, text, bytes);
    const result = parser._wasm_parse_query_raw(text);
    const hasError = parser.getValue(result + errorOffset, "i32") !== 0;
    const tree = hasError ? undefined : parser.UTF8ToString(parser.getValue(result, "i32"));
    parser._wasm_free_parse_result(result);
    parser._free(text);
    return tree && JSON.parse(tree);
  } catch {
    // Too deep a tree overflows the stack, after which the instance's memory cannot be trusted.
    instance = undefined;
    return undefined;
  }
}

function start(): Instance {
  const fill = require("libpg-query/wasm/libpg-query.js") as (options: object) => Promise<unknown>;
  compiledWasm ??= new WebAssembly.Module(readFileSync(require.resolve("libpg-query/wasm/libpg-query.wasm")));
  const started = { compiledWasm, print() {}, printErr() {} };
  // Given a compiled module, this has filled in its argument by the time that it returns.
  void fill(started);
  return started as unknown as Instance;
}
