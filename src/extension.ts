export { activate, deactivate } from "./editor/activation";
