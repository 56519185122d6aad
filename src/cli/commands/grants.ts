import type { Grant } from "../../core/approval";
import { UsageError } from "../../core/errors";
import type { Command } from "../command";
import { exitStatus, print, printJson, report } from "../output";

export const grants: Command = {
  usage: [["grants [revoke ID]", 'List or revoke "always allow" answers.']],
  flags: [],
  maxWords: 2,
  async run({ harness }, [action, id], { json }) {
    if (action === undefined) {
      const all = harness.grants.list();
      for (const { id: grant, at, tool, chat, repeatable } of json ? all : [])
        printJson({ id: grant, at, tool, chat, repeatable });
      if (!json) all.map(describe).forEach(print);
      if (all.length === 0) report("There are no grants.");
    } else if (action === "revoke" && id) await harness.grants.revoke(id);
    else throw new UsageError("Usage: holdfast grants [revoke ID]");
    return exitStatus.finished;
  },
};

function describe({ id, tool, chat, repeatable }: Grant): string {
  return `${id}  ${tool}  ${chat ? `in chat ${chat}` : "in this workspace"}${repeatable ? ", may repeat" : ""}`;
}
