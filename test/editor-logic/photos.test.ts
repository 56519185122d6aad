import jpeg from "jpeg-js";
import { expect, test } from "vitest";
import { fitImage } from "../../src/system/images";

/** Black, but for the quarter in which its stored rows and columns begin. */
function photo(width: number, height: number, orientation: number) {
  const data = Buffer.alloc(width * height * 4);
  for (let y = 0; y < height / 2; y++) data.fill(255, y * width * 4, (y + 0.5) * width * 4);
  const plain = jpeg.encode({ width, height, data }, 90).data;
  const exif = `ffe10022 457869660000 4d4d002a00000008 0001 0112 0003 00000001 000${orientation}0000 00000000`;
  return Buffer.concat([
    plain.subarray(0, 2),
    Buffer.from(exif.replaceAll(" ", ""), "hex"),
    plain.subarray(2),
  ]);
}

test.each([
  [1, 32, "32×16 top left"],
  [2, 32, "32×16 top right"],
  [3, 32, "32×16 bottom right"],
  [4, 32, "32×16 bottom left"],
  [5, 32, "16×32 top left"],
  [6, 32, "16×32 top right"],
  [7, 32, "16×32 bottom right"],
  [8, 32, "16×32 bottom left"],
  [6, 4000, "8×2000 top right"],
])("a photo with orientation %i, %i wide, is sent upright", async (orientation, stored, expected) => {
  const [image] = await fitImage(photo(stored, 16, orientation));
  const { width, height, data } = jpeg.decode(Buffer.from((image as { data: string }).data, "base64"));
  const corners = {
    "top left": 0,
    "top right": width - 1,
    "bottom left": (height - 1) * width,
    "bottom right": height * width - 1,
  };
  const white = Object.entries(corners).flatMap(([name, at]) => (data[at * 4]! > 128 ? name : []));
  expect(`${width}×${height} ${white.join()}`).toBe(expected);
});
