import { afterAll, afterEach, beforeAll } from "vitest";
import { openDesk, type Desk } from "../desk";

export let desk: Desk;

beforeAll(async () => {
  desk = await openDesk({ withKey: false, trust: "ask", typescript: true });
});
afterAll(() => desk?.close());
afterEach((context) => desk.photographFailure(context));

export const review = () => desk.chat.getByRole("region", { name: "Workspace configuration" });
