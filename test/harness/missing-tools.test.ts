// A call of a tool that is out of reach names the real cause and the way on, and no other tools.
import { expect, test } from "vitest";
import { resultText } from "../../src/core/tool";
import { openScripts, script } from "../scripts/support";
import { call } from "../support/model-server";
import { openWorkspace } from "../support/workspace";

test("a worker is disabled, or down", async () => {
  const t = await openWorkspace({
    workers: ["a"],
    config: { workers: { gone: { command: "no-such-program" } } },
  });
  await t.workspace.workers.setDisabled("a", true);
  const [disabled, down] = await t.steps([call("a__read"), call("gone__read")]);
  expect(disabled!.text).toMatch(/worker "a" is disabled\. .*Enable Worker"\.$/);
  expect(down!.text).toMatch(/worker "gone" is down\. .*no-such-program.*Restart Worker"\.$/);
});

test("a worker has not been accepted", async () => {
  const t = await openWorkspace({ workers: ["a"] }, { acceptOnce: false });
  expect(resultText(await t.call("a__read"))).toMatch(/worker "a" is not started.*accept.*holdfast trust/);
});

test("a script, or the one that called it, does not list the tool", async () => {
  const t = await openScripts({ "scripts/inner.ts": script("tools.a__read({});") }, { workers: ["a"] });
  for (const body of ["tools.a__read({});", "tools.script__inner({});"]) {
    const { text } = await t.run(body, { tools: ["script__inner"] });
    expect(text).toMatch(/"a__read" is not in meta\.tools of \S*main\.ts\. Add it there/);
    expect(text).not.toContain("Nearest");
  }
});
