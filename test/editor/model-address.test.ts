import { expect, test } from "vitest";
import { resolveSettings } from "../../src/app/model-settings";
import { defaultBaseUrl } from "../../src/core/model";

const [one, other] = ["http://127.0.0.1:1", "http://127.0.0.1:2"];

test.each([
  { setting: "", environment: undefined, baseUrl: defaultBaseUrl, environmentKey: "key" },
  { setting: "", environment: one, baseUrl: one, environmentKey: "key" },
  { setting: `${one}/`, environment: one, baseUrl: one, environmentKey: "key" },
  { setting: other, environment: one, baseUrl: other, environmentKey: undefined },
  { setting: other, environment: undefined, baseUrl: other, environmentKey: undefined },
  { setting: defaultBaseUrl, environment: one, baseUrl: defaultBaseUrl, environmentKey: undefined },
])(
  "the environment's key stays with its address: $setting, $environment",
  ({ setting, environment, ...chosen }) => {
    const env = { ANTHROPIC_API_KEY: "key", ANTHROPIC_BASE_URL: environment };
    expect(resolveSettings({ baseUrl: setting }, env)).toEqual({ provider: "anthropic", ...chosen });
  },
);

test("Anthropic's key never goes to the openai provider, even at its own address", () => {
  const env = { ANTHROPIC_API_KEY: "key", ANTHROPIC_BASE_URL: one };
  expect(resolveSettings({ provider: "openai", baseUrl: one }, env).environmentKey).toBeUndefined();
});
