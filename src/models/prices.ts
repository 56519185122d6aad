import { BlockList } from "node:net";
import { matchesGlob } from "../core/glob";
import { assumedPrice, type ModelSettings, type Price, type PriceEntry, type Usage } from "../core/model";
import { claudeRelease, isClaude } from "./claude";

/** Claude's list prices of December 2026, since its API reports none. */
const listed: [families: string[], versions: [first: number, last: number], price: Price][] = [
  [["fable", "mythos"], [5.2, 5.2], { input: 8, output: 40, cacheRead: 0.2 }],
  [["fable", "mythos"], [5.1, 5.1], { input: 10, output: 50, cacheRead: 0.25 }],
  [["fable", "mythos"], [5, 5], { input: 10, output: 50 }],
  [["opus"], [5.5, 5.6], { input: 4, output: 20, cacheRead: 0.2 }],
  [["opus"], [4.5, 5], { input: 5, output: 25 }],
  [["opus"], [3, 4.1], { input: 15, output: 75 }],
  [["sonnet"], [5.6, 5.6], { input: 2, output: 10, cacheRead: 0.1 }],
  [["sonnet"], [5, 5.5], { input: 2, output: 10 }],
  [["sonnet"], [3, 4.6], { input: 3, output: 15 }],
  [["haiku"], [5.5, 5.5], { input: 0.1, output: 0.5 }],
  [["haiku"], [3, 4.5], { input: 1, output: 5 }],
];

/** Haiku 5.5 costs five times as much past this. */
const longPromptTokens = 100_000;

/** Adds the cost: by the user's own price, else as the server reported it, else by the list, else assumed. */
export function withCost(
  usage: Usage,
  { model = "", baseUrl = "" }: ModelSettings,
  own: PriceEntry[],
): Usage {
  const given = own.findLast(({ glob }) => matchesGlob(glob, model))?.price;
  if (given) return { ...usage, costUsd: costOf(usage, given, isClaude(model)) };
  if (usage.costUsd !== undefined) return usage;
  const costUsd = listCost(model, usage);
  if (costUsd !== undefined) return { ...usage, costUsd };
  return isPrivate(baseUrl) ? usage : { ...usage, assumedUsd: costOf(usage, assumedPrice, true) };
}

function listCost(model: string, usage: Usage): number | undefined {
  const { family = "", version = 0 } = claudeRelease(model) ?? {};
  const row = listed.find(
    ([families, [first, last]]) => families.includes(family) && first <= version && version <= last,
  );
  const isLong = usage.input + usage.cacheWrite + usage.cacheRead > longPromptTokens;
  return row && costOf(usage, row[2], true) * (isLong && family === "haiku" && version === 5.5 ? 5 : 1);
}

/** Where a price leaves the cache out, it is charged at Claude's usual rates or else like any input. */
function costOf(usage: Usage, price: Price, hasClaudesCache: boolean): number {
  const [write, read] = hasClaudesCache ? [1.25, 0.1] : [1, 1];
  const { input, output, cacheWrite = input * write, cacheRead = input * read } = price;
  const cached = usage.cacheWrite * cacheWrite + usage.cacheRead * cacheRead;
  return (usage.input * input + usage.output * output + cached) / 1e6;
}

const privateNetworks = new BlockList();
for (const network of "0.0.0.0/32 127.0.0.0/8 10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 ::1/128 fc00::/7".split(
  " ",
)) {
  const [address = "", bits] = network.split("/");
  privateNetworks.addSubnet(address, Number(bits), address.includes(":") ? "ipv6" : "ipv4");
}

/** Judged by how the address is written. No name is looked up. */
function isPrivate(baseUrl: string): boolean {
  const host = URL.canParse(baseUrl) ? new URL(baseUrl).hostname : "";
  if (host.startsWith("[")) return privateNetworks.check(host.slice(1, -1), "ipv6");
  return privateNetworks.check(host) || /^[^.]*$|\.(localhost|local|internal|lan|home\.arpa)$/.test(host);
}
