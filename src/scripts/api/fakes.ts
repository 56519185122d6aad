// What `holdfast` and `holdfast/testing` both resolve to outside the sandbox, so they share their classes.
import { errorMessage } from "../../core/text";
import { readLine, readReason } from "./guard-answers";
import { connect, ToolError, ToolNotAllowed, ToolTimeout, type CallReply, type ToolCall } from "./surface";
import type { FakeCall, Fakes, FakeWrite, GuardModule } from "./testing";

export { asyncTools, listTools, ToolCallError, ToolNotAllowed, ToolTimeout, tools } from "./surface";

export function fakeTools(handlers: Record<string, (args: FakeCall["args"]) => unknown>): Fakes {
  const calls: FakeCall[] = [];

  function handle({ tool, args, key }: ToolCall): unknown {
    calls.push({ tool, args: JSON.parse(args), ...(key !== undefined && { key }) });
    const handler = handlers[tool];
    if (!handler) throw new ToolNotAllowed(tool, `There is no fake for "${tool}".`);
    return handler(JSON.parse(args));
  }

  const before = connect({
    call(call) {
      let value: unknown;
      try {
        value = handle(call);
      } catch (error) {
        return failure(error);
      }
      if (!(value instanceof Promise)) return success(value);
      value.catch(() => {});
      throw new TypeError(`tools.${call.tool} blocks, so its fake cannot be async.`);
    },
    callAsync: (call) => new Promise((resolve) => resolve(handle(call))).then(success, failure),
    listTools: () =>
      Object.keys(handlers).map((name) => ({ name, description: "", inputSchema: { type: "object" } })),
  });
  return { calls, restore: () => void connect(before) };
}

export async function fakeWrite(
  guard: GuardModule,
  args: object,
  send?: (args: unknown) => unknown,
): Promise<FakeWrite> {
  const ask = async (hook?: (input: unknown) => unknown): Promise<unknown> =>
    asJson(await hook?.(asJson(args)));
  const cannotUndo = (why: string) => (): Promise<never> =>
    Promise.reject(new Error(`This write cannot be undone: ${why}`));
  const rejection = readReason(await ask(guard.check));
  if (rejection) return { rejection, saved: null, undo: cannotUndo("check rejected it.") };
  const description = readLine(await ask(guard.describe));
  const saved = await ask(guard.save);
  const write = { args, saved, result: await ask(send) };
  const { undo } = guard;
  if (!undo) return { description, saved, undo: cannotUndo("the guard has no undo.") };
  if (guard.save && saved === null) return { description, saved, undo: cannotUndo("save returned nothing.") };
  return { description, saved, undo: async () => asJson(await undo(asJson(write))) };
}

/** Whatever enters or leaves the sandbox has crossed as JSON. */
function asJson(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value) ?? "null");
}

function success(value: unknown): CallReply {
  return { value: asJson(value) };
}

function failure(thrown: unknown): CallReply {
  const message = errorMessage(thrown);
  const given = thrown instanceof ToolError ? thrown.raw : undefined;
  const outcome = thrown instanceof ToolNotAllowed ? "not-run" : "failed";
  const raw = given ?? { outcome, content: [{ type: "text", text: message }] };
  if (thrown instanceof ToolNotAllowed) return { error: "ToolNotAllowed", message, raw };
  return { error: thrown instanceof ToolTimeout ? "ToolTimeout" : "ToolCallError", message, raw };
}
