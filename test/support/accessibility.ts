import axe from "axe-core";
import type { Frame, FrameLocator, Page } from "playwright-core";

/** Whatever axe-core finds in the chat's page, under all of its default rules or only those about colour. */
export async function accessibilityFaults(
  chat: Frame | FrameLocator | Page,
  rules: "all" | "colour" = "all",
): Promise<string[]> {
  const body = await chat.locator("body").elementHandle();
  const frame = (await body!.ownerFrame())!;
  if (!(await frame.evaluate(() => "axe" in window))) await frame.evaluate(axe.source);
  const runOnly = rules === "colour" ? ["color-contrast", "link-in-text-block"] : undefined;
  const options = { resultTypes: ["violations"], preload: false, runOnly };
  const { violations } = await frame.evaluate<axe.AxeResults>(`axe.run(${JSON.stringify(options)})`);
  return violations.flatMap(({ id, nodes }) =>
    nodes.map(({ html, failureSummary }) => `${id}: ${html.slice(0, 80)} ${failureSummary}`),
  );
}
