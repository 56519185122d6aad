import type { JSX } from "preact";
import type { Content } from "../../core/tool";

/** The images among some content. */
export function Pictures({ content, alt }: { content: Content[]; alt: string }): JSX.Element {
  return (
    <>
      {content.map(
        (part, index) =>
          part.type === "image" &&
          /^image\/(png|jpeg|gif|webp)$/.test(part.mediaType) && (
            <img key={index} alt={alt} src={`data:${part.mediaType};base64,${part.data}`} />
          ),
      )}
    </>
  );
}
