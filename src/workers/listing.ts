import { NeedsSignIn, type Connection, type Listing } from "./connection";

const maxPages = 1000;
const pageTimeoutSeconds = 60;

/** Every page of a list. A cursor that comes round again ends it. */
export async function listAll(connection: Connection, listing: Listing): Promise<unknown[]> {
  const pages: unknown[][] = [];
  const cursors = new Set<string>();
  let params = {};
  while (pages.length < maxPages) {
    const request = { method: `${listing}/list`, params, timeoutSeconds: pageTimeoutSeconds };
    let delivery = await connection.send(request);
    if (delivery.kind === "not-sent" && delivery.cure === "new-token")
      delivery = await connection.send(request);
    if (delivery.kind === "error" && (delivery.isUnknownMethod || !connection.offers(listing))) break;
    if (delivery.kind !== "answered") {
      const Fault = delivery.kind === "not-sent" && delivery.cure === "sign-in" ? NeedsSignIn : Error;
      throw new Fault(`Its ${listing} could not be listed. ${delivery.reason}`);
    }
    const { [listing]: page, nextCursor: cursor } = delivery.result;
    pages.push(Array.isArray(page) ? page : []);
    if (typeof cursor !== "string" || !cursor || cursors.has(cursor)) break;
    cursors.add(cursor);
    params = { cursor };
  }
  return pages.flat();
}
