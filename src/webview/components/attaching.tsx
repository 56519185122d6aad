import type { JSX } from "preact";
import { oneLine } from "../../core/text";
import { send } from "../host";
import { reveal } from "../navigation";
import type { Surroundings } from "../protocol";
import { Button, Icon } from "./controls";

const mostMegabytes = 20;

/** What will go with the next message. */
export function AttachedList({ attached }: Pick<Surroundings, "attached">): JSX.Element | null {
  if (attached.length === 0) return null;
  return (
    <ul class="attached" aria-label="Attached">
      {attached.map(({ id, label }) => (
        <li key={id}>
          <span title={oneLine(label, 300)}>{oneLine(label, 300)}</span>
          <Button
            look="icon"
            label={`Remove ${oneLine(label, 100)}`}
            onPress={() => send({ type: "detach", id }).then(() => reveal("input"))}
          >
            <Icon name="close" />
          </Button>
        </li>
      ))}
    </ul>
  );
}

/** Attaches what was pasted or dropped. Resolves to the reasons why any of it could not be. */
export async function attachImages(files: File[]): Promise<string | undefined> {
  const refusals: (string | undefined)[] = [];
  for (const file of files) refusals.push(await attachImage(file));
  return refusals.filter(Boolean).join("\n") || undefined;
}

async function attachImage(file: File): Promise<string | undefined> {
  const { name, type, size } = file;
  if (!type.startsWith("image/")) return `${name} is not an image. Type @ to attach a file.`;
  if (size > mostMegabytes * 2 ** 20) return `${name} cannot be attached. It is over ${mostMegabytes} MB.`;
  const address = await new Promise<unknown>((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.result);
    reader.readAsDataURL(file);
  });
  if (typeof address !== "string") return `${name} could not be read.`;
  return send({ type: "attach-image", name, base64: address.slice(address.indexOf(",") + 1) });
}
