import { existsSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readContents } from "../../src/workspace/contents";
import { decode } from "../../src/system/encoding";
import { Changes } from "../../src/workspace/undo/changes";
import { makeFolder } from "../support/folders";
import { editorWith } from "./repository";

const encodings = [
  (text: string) => Buffer.from(text),
  (text: string) => Buffer.from(`\uFEFF${text}`),
  (text: string) => Buffer.from(`\uFEFF${text}`, "utf16le"),
];
const small = fc.nat(2);
const splice = { at: fc.nat(20), removed: small, added: small };
const kind = <Kind extends string>(...kinds: Kind[]) => fc.constantFrom(...kinds);
const action = fc.oneof(
  { weight: 5, arbitrary: fc.record({ kind: kind("model", "model", "model", "type", "write"), ...splice }) },
  { weight: 2, arbitrary: fc.record({ kind: kind("save", "discard") }) },
  {
    weight: 5,
    arbitrary: fc.record({
      kind: kind("keep", "revert", "revert", "undo", "redo"),
      hunk: fc.nat(5),
      rewrites: kind("keep", "revert"),
      isRedoneAtOnce: fc.boolean(),
      isElsewhere: fc.constantFrom(false, false, true),
    }),
  },
);
const scenario = fc.record({
  length: fc.constantFrom(0, 3, 12),
  ending: fc.constantFrom("\n", "\r\n"),
  encoding: fc.nat(encodings.length - 1),
  /** Lines that everybody writes, as in real code. */
  hasBraces: fc.boolean(),
  actions: fc.array(action, { minLength: 6, maxLength: 18 }),
});

test("whatever is done in whatever order, the user's lines survive and the disk is reported truly", async () => {
  const folder = realpathSync(makeFolder());
  let runs = 0;
  const property = fc.asyncProperty(scenario, async ({ length, ending, encoding, hasBraces, actions }) => {
    const run = { chat: "chat", id: `run${runs++}` };
    const path = join(folder, `${run.id}.txt`);
    const encode = encodings[encoding]!;
    let unsaved: string | undefined;
    const editor = {
      ...editorWith(() => []),
      unsavedText: () => unsaved,
      editUnsaved: async (_path: string, _before: string, after: string) => ((unsaved = after), true),
    };
    const here = new Changes({
      chatFolders: folder,
      locks: folder,
      editor,
      branch: () => undefined,
      apart: (_paths, work) => work(),
    });
    const elsewhere = new Changes({
      chatFolders: folder,
      locks: folder,
      branch: () => undefined,
      apart: (_paths, work) => work(),
    });

    let written = 0;
    const fresh = (author: string, count: number) =>
      Array.from({ length: count }, () => [
        `${author} line ${written++}`,
        ...(hasBraces ? ["}"] : []),
      ]).flat();
    const textOf = (lines: string[]) => lines.map((line) => line + ending).join("");
    const linesOf = (text: string) => text.split(ending).slice(0, -1);
    const onDisk = () => (existsSync(path) ? linesOf(decode(readFileSync(path))!.text) : []);
    const inEditor = () => (unsaved === undefined ? onDisk() : linesOf(unsaved));
    const by = (author: string, lines: string[]) => lines.filter((line) => line.startsWith(author));
    const missing = (lines: Iterable<string>, from: string[]) =>
      [...lines].filter((line) => !from.includes(line));

    if (length > 0) writeFileSync(path, encode(textOf(fresh("user", length))));
    /** The lines that the user has written and not given up, on disk and in the editor. */
    const wanted = { saved: new Set(by("user", onDisk())), unsaved: new Set<string>() };
    const [kept, removedByModel, awaitingRedo] = [new Set<string>(), new Set<string>(), new Set<string>()];

    for (const step of actions) {
      if ("at" in step) {
        if (step.kind === "type" && unsaved === undefined) {
          if (!existsSync(path)) continue;
          [unsaved, wanted.unsaved] = [textOf(onDisk()), new Set(wanted.saved)];
        }
        const lines = inEditor();
        const added = fresh(step.kind === "model" ? "model" : "user", step.added);
        const removed = lines.splice(step.at % (lines.length + 1), step.removed, ...added);
        if (step.kind === "model") {
          if (by("model", inEditor()).length === 0) kept.clear();
          const bytes = unsaved === undefined ? encode(textOf(lines)) : Buffer.from(textOf(lines));
          await here.edit(run, path, readContents(path, editor), bytes);
          for (const line of removed) removedByModel.add(line);
        } else {
          const mine = wanted[unsaved === undefined ? "saved" : "unsaved"];
          for (const line of removed) mine.delete(line);
          for (const line of by("user", added)) mine.add(line);
          if (unsaved === undefined) writeFileSync(path, encode(textOf(lines)));
          else unsaved = textOf(lines);
        }
      } else if (!("hunk" in step)) {
        if (step.kind === "save" && unsaved !== undefined) {
          writeFileSync(path, encode(unsaved));
          wanted.saved = wanted.unsaved;
        }
        unsaved = undefined;
      } else if (here.paths(run).length > 0) {
        const [changes, shown] = step.isElsewhere ? [elsewhere, onDisk] : [here, inEditor];
        const isOnDisk = step.isElsewhere || unsaved === undefined;
        const bytes = () => (isOnDisk ? readContents(path).bytes : unsaved);
        const mine = wanted[isOnDisk ? "saved" : "unsaved"];
        const [before, bytesBefore] = [shown(), bytes()];
        const { hunks } = changes.review(run, path);
        const hunk = hunks[step.hunk % hunks.length];
        let mayGo: string[] = [];

        if (step.kind === "keep" && hunk) {
          await changes.keep(run, path, [hunk.id]);
          for (const line of by("model", hunk.added)) kept.add(line.trim());
          for (const line of hunk.removed) kept.delete(line.trim());
        } else if (step.kind === "revert" && hunk) {
          await changes.revert(run, path, [hunk.id], hunk.isRewritten ? step.rewrites : undefined);
          if (hunk.isRewritten && step.rewrites === "revert") mayGo = hunk.added.map((line) => line.trim());
          expect(missing(before, shown()).filter((line) => kept.has(line))).toEqual([]);
        } else if (step.kind === "undo" || step.kind === "redo") {
          const { conflicts, restored } = await changes.reverse(run, step.kind);
          if (step.kind === "redo") mayGo = [...removedByModel];
          else if (conflicts.length > 0) expect(bytes()).toEqual(bytesBefore);
          else if (!hasBraces) expect([by("model", shown()), missing(mine, shown())]).toEqual([[], []]);
          if (step.kind === "undo" && restored.length > 0) expect(by("model", onDisk())).toEqual([]);
        }
        const gone = missing(before, shown());
        expect(missing(by("user", gone), mayGo)).toEqual([]);

        const isTakenBack = step.kind !== "redo" && String(bytes()) !== String(bytesBefore);
        if (isTakenBack && step.isRedoneAtOnce) {
          await changes.reverse(run, "redo");
          expect(bytes()).toEqual(bytesBefore);
        } else if (isTakenBack) {
          for (const line of gone) mine.delete(line);
          if (unsaved === undefined) for (const line of missing(gone, ["}"])) awaitingRedo.add(line);
        }
      }
      for (const line of [...inEditor(), ...onDisk()]) awaitingRedo.delete(line);
      if (here.paths(run).length > 0 && !hasBraces)
        expect(here.review(run, path).lines.added).toBe(by("model", onDisk()).length);
    }

    for (let left = actions.length; left > 0 && awaitingRedo.size > 0; left--) {
      await here.reverse(run, "redo", { isForced: true });
      for (const line of inEditor()) awaitingRedo.delete(line);
    }
    expect([...awaitingRedo]).toEqual([]);
    rmSync(path, { force: true });
  });
  await fc.assert(property, { seed: 20_270_101, numRuns: 30 });
});
