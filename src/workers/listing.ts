import type { Connection, Listing } from "./connection";

const maxPages = 1000;
const pageTimeoutSeconds = 60;

/** Every page of a list. A cursor that comes round again ends it. */
export async function listAll(connection: Connection, listing: Listing): Promise<unknown[]> {
  const pages: unknown[][] = [];
  const cursors = new Set<string>();
  let params = {};
  while (pages.length < maxPages) {
    const delivery = await connection.send({
      method: `${listing}/list`,
      params,
      timeoutSeconds: pageTimeoutSeconds,
    });
    if (delivery.kind === "error" && !connection.offers(listing)) break;
    if (delivery.kind !== "answered")
      throw new Error(`Its ${listing} could not be listed. ${delivery.reason}`);
    const { [listing]: page, nextCursor: cursor } = delivery.result;
    pages.push(Array.isArray(page) ? page : []);
    if (typeof cursor !== "string" || !cursor || cursors.has(cursor)) break;
    cursors.add(cursor);
    params = { cursor };
  }
  return pages.flat();
}
