// QuickJS's own URL extension needs WebAssembly features that Node 20 lacks.
import URL from "core-js-pure/actual/url";
import URLSearchParams from "core-js-pure/actual/url-search-params";

for (const [name, value] of Object.entries({ URL, URLSearchParams })) {
  Object.defineProperty(globalThis, name, { value, configurable: true, writable: true });
}
