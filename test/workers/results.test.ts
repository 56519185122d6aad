import { randomBytes } from "node:crypto";
import jpeg from "jpeg-js";
import { PNG } from "pngjs";
import { expect, it } from "vitest";
import { resultText } from "../../src/core/tool";
import { convertResult } from "../../src/workers/results";
import { call } from "../support/model-server";
import { openWorkspace } from "../support/workspace";
import { openBridge, read, scripted, spec, tool } from "./support";

const text = (value: string) => ({ type: "text", text: value });
const image = (bytes: Buffer) => ({ type: "image", mimeType: "image/png", data: bytes.toString("base64") });
const base64 = (value: string) => Buffer.from(value).toString("base64");

function png(width: number, height: number, fill: Buffer = Buffer.of(200, 0, 0, 255)) {
  const picture = new PNG({ width, height });
  picture.data.fill(fill);
  return PNG.sync.write(picture, { filterType: 0, deflateLevel: 0 });
}

it("makes mislabelled, heavy, wide and broken images acceptable, in a chat that holds more than 20", async () => {
  const photo = jpeg.encode({ width: 8, height: 8, data: Buffer.alloc(256) }).data;
  const heavy = png(1330, 1330, randomBytes(1330 * 1330 * 4));
  expect(heavy.length).toBeGreaterThan(7_000_000);
  const odd = [photo, heavy, png(9000, 10), png(50, 50).subarray(0, 60), Buffer.from("not a picture")];
  const actions = {
    odd: { result: { content: odd.map(image) } },
    many: { result: { content: Array.from({ length: 22 }, () => image(png(2100, 2))) } },
  };
  const window = await openWorkspace({
    config: { workers: { w: scripted({ tools: [read("odd"), read("many")], actions }).entry } },
  });
  const [first, second] = await window.steps([call("w__odd")], [call("w__many")]);
  const imagesOf = (result = first!) => result.content.filter(({ type }) => type === "image");
  expect(imagesOf()).toMatchObject(
    Array.from({ length: 3 }, () => ({ source: { media_type: "image/jpeg" } })),
  );
  expect(first!.text).toMatch(/from 9000×10 to 2000×2[^]*damaged[^]*not an image/);
  expect(imagesOf(second)).toHaveLength(20);
  await window.expectUsable();
}, 60_000);

it("leaves a fitting image alone, and keeps the colours of one that it shrinks", async () => {
  const small = image(png(4, 4));
  const { content } = await convertResult({ content: [small, image(png(4000, 32))] }, false);
  expect(content[0]).toEqual({ type: "image", mediaType: "image/png", data: small.data });
  const { data, width, height } = jpeg.decode(Buffer.from((content[1] as { data: string }).data, "base64"));
  expect([width, height]).toEqual([2000, 16]);
  for (const [at, colour] of [200, 0, 0].entries()) expect(Math.abs(data[at]! - colour)).toBeLessThan(8);
});

it.each<[string, Record<string, unknown>, RegExp]>([
  [
    "audio",
    { content: [{ type: "audio", mimeType: "audio/wav", data: base64("RIFF") }] },
    /Left out: audio\/wav, 4 bytes/,
  ],
  [
    "a link",
    { content: [{ type: "resource_link", name: "Plan", uri: "docs://plan" }] },
    /Plan, docs:\/\/plan/,
  ],
  [
    "a text resource",
    { content: [{ type: "resource", resource: { uri: "a://b", text: "Hi" } }] },
    /a:\/\/b\]\nHi$/,
  ],
  [
    "encoded text",
    {
      content: [{ type: "resource", resource: { uri: "a://b", mimeType: "text/csv", blob: base64("1,2") } }],
    },
    /\n1,2$/,
  ],
  [
    "a binary resource",
    {
      content: [
        { type: "resource", resource: { uri: "a://b", mimeType: "application/pdf", blob: base64("%PDF") } },
      ],
    },
    /application\/pdf, 4 bytes/,
  ],
  ["an unknown kind", { content: [{ type: "chart", points: [1] }, null] }, /"points":\[1\]/],
  ["bare text", { content: "plain" }, /^plain$/],
  ["no content member", { toolResult: 7 }, /"toolResult":7/],
  ["only a structure", { content: [], structuredContent: { total: 7 } }, /^\{"total":7\}$/],
  [
    "a structure beside a summary",
    { content: [text("Found it.")], structuredContent: { id: "x9" } },
    /Found it.\n\{"id":"x9"\}/,
  ],
  [
    "a structure that repeats the text",
    { content: [text("a\nb")], structuredContent: { content: "a\nb" } },
    /^a\nb$/,
  ],
  [
    "a structure whose value is only by chance in the text",
    { content: [text("Refunded ord_8845")], structuredContent: { amount: 45 } },
    /\n\{"amount":45\}$/,
  ],
  [
    "a structure of which the text is a preview",
    { content: [text("0,0")], structuredContent: { rows: [...Array(300).fill(0), 7] } },
    /,7\]\}$/,
  ],
  [
    "a structure that wraps a list of blocks",
    { content: [text('{"a": 1}'), text('{"a": 2}')], structuredContent: { result: [{ a: 1 }, { a: 2 }] } },
    /^\{"a": 1\}\n\{"a": 2\}$/,
  ],
])("converts %s", async (_kind, result, expected) => {
  expect(resultText(await convertResult(result, false))).toMatch(expected);
});

it("gives a failure as text alone, and a structure only for a tool that declares one", async () => {
  const failure = await convertResult({ isError: true, content: [text("No"), image(png(1, 1))] }, false);
  expect(failure).toMatchObject({ outcome: "failed", content: [text("No"), { type: "text" }] });
  const result = { content: [], structuredContent: { total: 7 } };
  expect((await convertResult(result, true)).structured).toEqual({ total: 7 });
  expect(await convertResult(result, false)).not.toHaveProperty("structured");
});

it("takes a message of 63 MB whole, and gives up at once on one over 64", async () => {
  const worker = scripted({
    tools: [tool("big"), tool("huge")],
    actions: { big: { megabytes: 63 }, huge: { megabytes: 65 } },
  });
  const { call: run } = await openBridge([spec("w", worker.entry)]);
  expect((await run("w__big")).text.length).toBe(63 * 2 ** 20);
  expect(await run("w__huge")).toMatchObject({ outcome: "unknown", text: expect.stringContaining("64 MB") });
});
