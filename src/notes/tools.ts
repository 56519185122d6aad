import type { Tool } from "../core/tool";
import { scratchpad } from "./scratchpad";
import { todo } from "./todo";

export const noteTools: Tool[] = [scratchpad, todo];
