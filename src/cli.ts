import { join } from "node:path";
import { loadBundle } from "./system/bundle";

const [, , command = ""] = process.argv;
loadBundle(join(__dirname, "cli-main.js"), /^[a-z]{1,12}$/.test(command) ? command : "other");
