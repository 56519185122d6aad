import { join } from "node:path";
import type * as Activation from "./editor/activation";
import { loadBundle } from "./system/bundle";

const main = loadBundle(join(__dirname, "extension-main.js"), "editor") as typeof Activation;
export const { activate, deactivate } = main;
