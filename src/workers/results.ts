import { isDeepStrictEqual } from "node:util";
import { findTooDeep, isObject, parseOrNothing } from "../core/json";
import { errorMessage } from "../core/text";
import { note, type Args, type Content, type ToolResult } from "../core/tool";
import { fitImage } from "../system/images";
import { quoteInexactNumbers } from "./numbers";

const maxImages = 20;
const leftOut = "[Left out:";
const textualType = /^text\/|[/+](json|xml|yaml)\b/;

/** Reads whatever a worker answered. The tool has already run, so no shape of answer is refused. */
export async function convertResult(result: Args, keepsStructure: boolean): Promise<ToolResult> {
  const { isError, structuredContent: structured } = result;
  const outcome = isError ? "failed" : "done";
  const tooDeep = findTooDeep(result, "The result");
  if (tooDeep) return { outcome, content: [note(`[${tooDeep} It is left out.]`)], incomplete: tooDeep };
  const blocks = blocksOf(result);
  // The API takes only text in a failure.
  const content = await convertContent(blocks, isError ? 0 : maxImages);
  const incomplete = content.find(isOmission)?.text;
  const converted = { outcome, content, ...(incomplete && { incomplete }) } as const;
  if (structured === undefined || structured === null) return converted;
  if (!repeatsContent(structured, blocks)) content.push(text(JSON.stringify(structured)));
  return keepsStructure ? { ...converted, structured } : converted;
}

/** An answer with no `content` is taken for one block, if it says anything. */
function blocksOf(result: Args): unknown[] {
  if (Array.isArray(result.content)) return result.content;
  if (result.content !== undefined) return result.content === null ? [] : [result.content];
  const { isError: _isError, structuredContent: _structured, ...rest } = result;
  return Object.keys(rest).length > 0 ? [rest] : [];
}

function isOmission(part: Content): part is Extract<Content, { type: "text" }> {
  return part.type === "text" && part.isNote === true && part.text.startsWith(leftOut);
}

/** The one converter, for the blocks of results, prompts and resources alike. */
export async function convertContent(blocks: unknown[], imageAllowance = maxImages): Promise<Content[]> {
  const content: Content[] = [];
  let imagesLeft = imageAllowance;
  for (const block of blocks) {
    const converted = await convertBlock(block, imagesLeft > 0);
    imagesLeft -= converted.filter(({ type }) => type === "image").length;
    content.push(...converted);
  }
  return content;
}

async function convertBlock(block: unknown, mayShowImage: boolean): Promise<Content[]> {
  if (!isObject(block)) return [text(typeof block === "string" ? block : JSON.stringify(block))];
  const { type, data, mimeType, resource } = block;
  if (type === "resource" && isObject(resource)) {
    const heading = note(`[Resource ${words(resource.uri)}]`);
    if (typeof resource.text === "string") return [heading, text(resource.text)];
    return [heading, ...(await convertBytes(words(resource.blob), words(resource.mimeType), mayShowImage))];
  }
  if (type === "resource_link") {
    return [text(`[Link to a resource: ${words(block.name, block.uri, mimeType, block.description)}]`)];
  }
  if ((type === "image" || type === "audio") && typeof data === "string") {
    const label = words(mimeType);
    return convertBytes(data, label.startsWith(type) ? label : type, mayShowImage);
  }
  return [
    text((type ?? "text") === "text" && typeof block.text === "string" ? block.text : JSON.stringify(block)),
  ];
}

async function convertBytes(base64: string, label: string, mayShowImage: boolean): Promise<Content[]> {
  const bytes = Buffer.from(base64.replace(/^data:[^,]{0,100},/, ""), "base64");
  const omitted = (why: string): Content[] => [
    note(`${leftOut} ${label || "binary data"}, ${bytes.length.toLocaleString("en")} bytes. ${why}]`),
  ];
  if (textualType.test(label)) return [text(bytes.toString())];
  if (!label.startsWith("image")) return omitted("The model cannot take this kind of content.");
  if (!mayShowImage) return omitted(`A result shows at most ${maxImages} images, and a failure none.`);
  return fitImage(bytes).catch((error: unknown) => omitted(errorMessage(error)));
}

/**
 * Most workers say the same thing in text and in structure, and the model should not pay for it twice.
 * SDKs wrap a value that is no object under one key, and give a list as one block for each item.
 */
function repeatsContent(structured: unknown, blocks: unknown[]): boolean {
  if (blocks.length === 0) return false;
  const texts = blocks.map((block) => (isObject(block) ? block.text : block));
  const values = texts.map(parsed);
  const members = isObject(structured) ? Object.values(structured) : [];
  const forms = members.length === 1 ? [structured, members[0]] : [structured];
  const said = [blocks, texts, values, ...texts, ...values];
  return forms.some((form) => said.some((each) => isDeepStrictEqual(form, each)));
}

function parsed(json: unknown): unknown {
  const value = typeof json === "string" ? parseOrNothing(quoteInexactNumbers(json)) : undefined;
  return value === undefined ? json : value;
}

function words(...values: unknown[]): string {
  return values.filter((value) => typeof value === "string").join(", ");
}

function text(value: string): Content {
  return { type: "text", text: value };
}
