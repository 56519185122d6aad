import { saysTooLong } from "../../core/model-reply";
import { asRefusal, wordsOf } from "./failures";

/** What a request can do without, and the words by which a server that lacks it says so. */
const complaints = {
  schema: /schema|grammar|response_format|output_config\.format/i,
  images: /image|multi-?modal|vision/i,
  effort: /effort|adaptive|support thinking/i,
  oldLimitName: /max_completion_tokens/,
};

export type Extra = keyof typeof complaints;

export function findRefusedExtra(error: unknown, without: ReadonlySet<Extra>): Extra | undefined {
  const refusal = asRefusal(error);
  // A failure in mid-stream has no status, and by then some of the reply has been shown.
  if (!refusal?.status || ![400, 404, 422, 500].includes(refusal.status)) return undefined;
  if (saysTooLong(wordsOf(refusal))) return undefined;
  const extras = Object.keys(complaints) as Extra[];
  return extras.find((extra) => !without.has(extra) && complaints[extra].test(wordsOf(refusal)));
}
