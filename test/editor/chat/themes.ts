import { expect, test } from "vitest";
import { recordedThemes, themes, usedVariables } from "../../support/themes";
import { desk } from "../shared-desk";

test("the page's tests have the editor's own themes (to record them again, add --update)", async () => {
  const sections: string[] = [];
  for (const [theme, kind] of Object.entries(themes)) {
    await desk.command("Preferences: Color Theme");
    await desk.page.getByPlaceholder(/Select Color Theme/).fill(theme);
    await desk.pick(theme);
    const body = desk.chat.locator(`body[data-vscode-theme-kind="${kind}"]`);
    const values = await body.evaluate(
      (_, names) => names.map((name) => [name, document.documentElement.style.getPropertyValue(name)]),
      usedVariables(),
    );
    // The fonts differ from one system to the next.
    const lines = values.filter(([name, value]) => value && !name!.endsWith("font-family"));
    sections.push(`# ${theme}\n${lines.map(([name, value]) => `${name}: ${value};\n`).join("")}`);
  }
  await expect(sections.join("\n")).toMatchFileSnapshot(recordedThemes);
});
