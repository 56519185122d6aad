import { rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { UnseenChanges, versionOf } from "../../src/workspace/worker-code/unseen-changes";
import { makeFolder, write } from "../support/folders";

const action = fc.record({
  kind: fc.constantFrom("add", "add", "replace", "user", "go back", "go back", "accept"),
  at: fc.nat(20),
});

test("through edits, undos and acceptances, a line of the model's that nobody saw always waits", () => {
  const base = makeFolder();
  let round = 0;
  const waits = fc.property(fc.array(action, { maxLength: 10, size: "max" }), (actions) => {
    const folder = join(base, String(round++));
    const file = { path: join(folder, "a.js"), project: [folder] };
    const changes = new UnseenChanges(folder);
    const versions = [["first();\n", "last();\n"]];
    const seen = new Set<string>();
    const version = (lines: string[]) => versionOf(Buffer.from(lines.join("")));
    for (const [run, { kind, at }] of actions.entries()) {
      const before = versions.at(-1)!;
      const place = at % before.length;
      const line = `${kind === "user" ? "user" : "model"}${run}();\n`;
      const edited = before.toSpliced(place, kind === "replace" ? 1 : 0, line);
      const now = kind === "accept" ? before : kind === "go back" ? versions[at % versions.length]! : edited;
      if (kind === "add" || kind === "replace") changes.record(file, `${run}`, version(before), version(now));
      // ext4 sends a file that is overwritten to the disk at once.
      rmSync(file.path, { force: true });
      write(file.path, now.join(""));
      versions.push(now);

      const change = changes.changeIn(file);
      if (now.some((each) => each.startsWith("model") && !seen.has(each))) expect(change).toBeDefined();
      if (now === versions[0] && seen.size === 0) expect(change).toBeUndefined();
      if (kind !== "accept" || !change) continue;
      changes.accept([change]);
      for (const each of now) seen.add(each);
      expect(changes.changeIn(file)).toBeUndefined();
    }
    changes.close();
  });
  fc.assert(waits, { seed: 1, numRuns: 150 });
});
