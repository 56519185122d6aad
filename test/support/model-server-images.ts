// What the API refuses in images. Only headers are read: a picture's pixels are never decoded.
import { blocksOf, Refusal, refuseIf, resultBlocksOf, type Prompt } from "./model-server-request";

/** Each returns the width and height, or nothing if the bytes are of another format. */
const readers = {
  "image/png": (bytes: Buffer) =>
    has(bytes, 0, "\x89PNG\r\n\x1a\n") ? [bytes.readUInt32BE(16), bytes.readUInt32BE(20)] : undefined,
  "image/gif": (bytes: Buffer) =>
    has(bytes, 0, "GIF8") ? [bytes.readUInt16LE(6), bytes.readUInt16LE(8)] : undefined,
  "image/jpeg": (bytes: Buffer) => (has(bytes, 0, "\xff\xd8\xff") ? jpegSides(bytes) : undefined),
  "image/webp": (bytes: Buffer) =>
    has(bytes, 0, "RIFF") && has(bytes, 8, "WEBP") ? webpSides(bytes) : undefined,
};

export function checkImages({ messages }: Prompt): void {
  const images = [...blocksOf(messages), ...resultBlocksOf(messages)].filter(
    (block) => block.type === "image",
  );
  refuseIf(images.length > 600, "at most 600 images");
  const longestSide = images.length > 20 ? 2000 : 8000;
  for (const { source } of images) {
    refuseIf(source.data.length > 10 * 2 ** 20, "an image is over 10 MB");
    refuseIf(/[^A-Za-z0-9+/=]/.test(source.data), "image data is not base64");
    const sides = sidesOf(Buffer.from(source.data, "base64"), source.media_type);
    if (!sides) throw new Refusal(`image data is not ${source.media_type}`);
    refuseIf(
      Math.max(...sides) > longestSide,
      `an image side is over ${longestSide} px`,
      "image_dimensions_too_large",
    );
  }
}

function sidesOf(bytes: Buffer, mediaType: keyof typeof readers): number[] | undefined {
  try {
    return readers[mediaType](bytes);
  } catch {
    // The header is cut short.
    return undefined;
  }
}

function has(bytes: Buffer, offset: number, mark: string): boolean {
  return bytes.toString("latin1", offset, offset + mark.length) === mark;
}

function jpegSides(bytes: Buffer): number[] {
  const startsFrame = (marker: number) => marker >> 4 === 0xc && ![0xc4, 0xc8, 0xcc].includes(marker);
  let offset = 2;
  while (!startsFrame(bytes.readUInt8(offset + 1))) offset += 2 + bytes.readUInt16BE(offset + 2);
  return [bytes.readUInt16BE(offset + 7), bytes.readUInt16BE(offset + 5)];
}

function webpSides(bytes: Buffer): number[] {
  if (has(bytes, 12, "VP8X")) return [bytes.readUIntLE(24, 3) + 1, bytes.readUIntLE(27, 3) + 1];
  if (has(bytes, 12, "VP8 ")) return [bytes.readUInt16LE(26) & 0x3fff, bytes.readUInt16LE(28) & 0x3fff];
  const packed = bytes.readUInt32LE(21);
  return [(packed & 0x3fff) + 1, ((packed >> 14) & 0x3fff) + 1];
}
