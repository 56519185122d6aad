import { expect, test } from "vitest";
import { parseInput } from "../../src/editor/chat/input";

const prompt = { worker: "gpu box", name: "tune", arguments: [] };
const known = {
  workers: ["gpu", "gpu box", "orders"],
  scripts: ["sweep", "new"].map((name) => ({ name, tool: `script__${name}` })),
  prompts: [prompt],
  commands: () => [{ name: "review" }, { name: "new" }],
};

test.each([
  ["Hello", { kind: "ask", text: "Hello" }],
  ["/etc/hosts is wrong", { kind: "ask", text: "/etc/hosts is wrong" }],
  ["/api returns 500, why?", { kind: "ask", text: "/api returns 500, why?" }],
  ["/cart is empty", { kind: "ask", text: "/cart is empty" }],
  [" /workers ", { kind: "workers" }],
  ["/review 12", { kind: "ask", text: "/review 12" }],
  ["/compact", { kind: "compact" }],
  ["/sweep", { kind: "script", name: "sweep" }],
  ['/sweep {"n": 1}', { kind: "call", tool: "script__sweep", args: { n: 1 } }],
  ["/gpu_box:tune it gently", { kind: "prompt", prompt }],
  ["/new", { kind: "new" }],
  ["/dagent Check all", { kind: "ask", text: "Check all", pin: {} }],
  ["/dagent gpu box Train\nit", { kind: "ask", text: "Train\nit", pin: { worker: "gpu box" } }],
  ["/dagent gpu boxes are hot", { kind: "ask", text: "boxes are hot", pin: { worker: "gpu" } }],
  ["/call mail__list_tickets", { kind: "call", tool: "mail__list_tickets", args: {} }],
  ['/call a__b{"n":\n1}', { kind: "call", tool: "a__b", args: { n: 1 } }],
])("%j is understood", (typed, input) => {
  expect(parseInput(typed, known)).toEqual(input);
});

test.each([
  ["/nope", "no command /nope"],
  ["/paln the move", "Did you mean /plan?"],
  ["/Plan the move", "Did you mean /plan?"],
  ["/dagnet orders Refund it", "Did you mean /dagent?"],
  ['/gone {"n": 1}', "no command /gone"],
  ["/down:prompt now", "no command /down:prompt"],
  ["/new idea", "takes nothing"],
  ["/dagent orders", "Say what to do"],
  ["/call", "Name a tool"],
  ["/call a {", "not valid JSON"],
  ["/call a [1]", "must be a JSON object"],
  ['/call a {"id": 12345678901234567891}', "cannot be passed on exactly"],
])("%j is refused", (typed, complaint) => {
  expect(() => parseInput(typed, known)).toThrow(complaint);
});
