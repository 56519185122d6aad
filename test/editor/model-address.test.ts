import { expect, test } from "vitest";
import { defaultBaseUrl } from "../../src/core/model";
import { chooseAddress } from "../../src/editor/model-address";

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
    expect(chooseAddress(setting, { ANTHROPIC_API_KEY: "key", ANTHROPIC_BASE_URL: environment })).toEqual(
      chosen,
    );
  },
);
