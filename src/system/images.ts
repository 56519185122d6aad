import { note, type Content } from "../core/tool";
import { orNothing } from "./files";

/** The API's limit once a chat holds more than 20 images. History cannot be changed then, so it applies from the first. */
const maxSide = 2000;
/** A million characters of base64, so that 30 images fit in one request. */
const maxBytes = 750_000;
/** For the formats that we cannot shrink. */
const maxUnshrunkBytes = 3_750_000;
/** Decoding takes four bytes a pixel, and holds up everything else while it runs. */
const maxPixels = 40_000_000;

const mediaTypes: Record<string, string> = {
  png: "image/png",
  jpg: "image/jpeg",
  gif: "image/gif",
  webp: "image/webp",
};
const jpegScan = Buffer.of(0xff, 0xda);
const jpegEnd = Buffer.of(0xff, 0xd9);

interface Pixels {
  width: number;
  height: number;
  /** Red, green, blue and alpha. */
  data: Uint8Array;
}

/** An image that the API will take, typed by its bytes. Throws, with the reason, if there can be none. */
export async function fitImage(bytes: Buffer): Promise<Content[]> {
  const { imageMeta } = await import("image-meta");
  const meta = orNothing(() => imageMeta(bytes));
  if (!meta) throw new Error("These bytes are not an image.");
  const { type = "", width, height, orientation = 1 } = meta;
  const mediaType = mediaTypes[type];
  if (!mediaType) throw new Error(`The model cannot see ${type} images.`);
  if (height === 0 || isCutShort(bytes, type)) throw new Error("The image is damaged.");
  const canShrink = (type === "png" || type === "jpg") && width * height <= maxPixels;
  const fits =
    Math.max(width, height) <= maxSide && bytes.length <= (canShrink ? maxBytes : maxUnshrunkBytes);
  // Not every provider reads how the camera was held, so a turned photo is redrawn even if it fits.
  const isTurned = canShrink && orientation >= 2 && orientation <= 8;
  if (fits && !isTurned) {
    return [{ type: "image", mediaType, data: bytes.toString("base64") }];
  }
  if (!canShrink) throw new Error(`At ${width}×${height} it is too large to show or to shrink.`);
  return shrink(bytes, type === "png", isTurned ? orientation : 1);
}

/** The API refuses a whole request for one image that it cannot decode. */
function isCutShort(bytes: Buffer, type: string): boolean {
  if (type === "png") return !bytes.includes("IEND");
  if (type === "jpg") return bytes.lastIndexOf(jpegEnd) <= bytes.lastIndexOf(jpegScan);
  return type === "webp" ? bytes.length < bytes.readUInt32LE(4) + 8 : !bytes.subarray(-16).includes(";");
}

async function shrink(bytes: Buffer, isPng: boolean, orientation: number): Promise<Content[]> {
  const [{ PNG }, jpeg] = await Promise.all([import("pngjs"), import("jpeg-js")]);
  const stored: Pixels = isPng ? PNG.sync.read(bytes) : jpeg.decode(bytes, { useTArray: true });
  const original = orientation === 1 ? stored : upright(stored, orientation);
  const sizeOf = ({ width, height }: Pixels): string => `${width}×${height}`;
  let scale = Math.min(1, maxSide / Math.max(original.width, original.height));
  for (;;) {
    const pixels = resize(original, scale);
    const encoded = jpeg.encode(pixels, 85).data;
    if (encoded.length > maxBytes) {
      // The size follows the area, so the second try nearly always fits.
      scale *= 0.95 * Math.sqrt(maxBytes / encoded.length);
      continue;
    }
    const image: Content = { type: "image", mediaType: "image/jpeg", data: encoded.toString("base64") };
    // A model that points at the screen must know the scale.
    const shrunk = `[The image was shrunk from ${sizeOf(original)} to ${sizeOf(pixels)}.]`;
    return scale === 1 ? [image] : [image, note(shrunk)];
  }
}

/** Applies one of EXIF's eight orientations. */
function upright(from: Pixels, orientation: number): Pixels {
  const swapsSides = orientation >= 5;
  const flipsX = [2, 3, 7, 8].includes(orientation);
  const flipsY = [3, 4, 6, 7].includes(orientation);
  const [width, height] = swapsSides ? [from.height, from.width] : [from.width, from.height];
  const data = new Uint8Array(from.data.length);
  for (let row = 0, source = 0; row < from.height; row++) {
    const y = flipsY ? from.height - 1 - row : row;
    for (let column = 0; column < from.width; column++) {
      const x = flipsX ? from.width - 1 - column : column;
      const target = (swapsSides ? x * width + y : y * width + x) * 4;
      for (let part = 0; part < 4; part++) data[target + part] = from.data[source++]!;
    }
  }
  return { width, height, data };
}

/** Averages the pixels that each new one covers, over white, since JPEG has no transparency. */
function resize(from: Pixels, scale: number): Pixels {
  const width = Math.max(1, Math.round(from.width * scale));
  const height = Math.max(1, Math.round(from.height * scale));
  const sums = new Float32Array(width * height * 4);
  for (let y = 0, source = 0; y < from.height; y++) {
    const row = Math.floor((y * height) / from.height) * width;
    for (let x = 0; x < from.width; x++, source += 4) {
      const target = (row + Math.floor((x * width) / from.width)) * 4;
      const opacity = from.data[source + 3]! / 255;
      for (let colour = 0; colour < 3; colour++) {
        sums[target + colour]! += from.data[source + colour]! * opacity + 255 * (1 - opacity);
      }
      sums[target + 3]! += 1;
    }
  }
  const data = new Uint8Array(sums.length);
  for (let at = 0; at < data.length; at++) data[at] = at % 4 === 3 ? 255 : sums[at]! / sums[at | 3]!;
  return { width, height, data };
}
