// Finds the SQL in a call to a tool such as `execute_sql`.
import { isObject } from "../core/json";
import type { Args, Query, Tool } from "../core/tool";
import { digest } from "../system/ids";
import { isReadOnlySql } from "./read-only";

const sqlNames = /^((sql|raw)_?)?(sql|query|statements?|stmt|command)(_?(text|string))?$/i;
/** These change neither where a query runs nor what is done with its rows. */
const incidentalNames =
  /^(params|parameters|values|bindings|limit|offset|(max|row)_?(rows|limit)|timeout\w*|description|explanation|reason)$/i;
const placeNames = /^(database|db|schema|project|branch|connection|(data_?)?source)(_?(id|name|path))?$/i;

/** Set if the call has one SQL argument, and that is read-only. */
export function findQuery(args: Args): Query | undefined {
  const [argument, ...more] = Object.keys(args).filter((name) => sqlNames.test(name));
  const sql = argument === undefined ? undefined : args[argument];
  if (more.length > 0 || typeof sql !== "string" || !isReadOnlySql(sql)) return undefined;
  const others = Object.entries(args).filter(([name]) => name !== argument && !incidentalNames.test(name));
  return {
    argument: argument!,
    others: others.map(([name]) => name).sort(),
    othersDigest: digest(Object.fromEntries(others)),
  };
}

/** Its other arguments only say where it runs. With any other, such as `mail_to`, the call may do more than read. */
export function isPlainQuery({ others }: Query): boolean {
  return others.every((name) => placeNames.test(name));
}

/** The text alone does not tell: `show version` is also a router's command, and `select committee` a search. */
export function isSqlArgument({ name: tool, description, inputSchema }: Tool, argument: string): boolean {
  const property = isObject(inputSchema.properties) ? inputSchema.properties[argument] : undefined;
  // A shell's description may well name a database's client.
  const about = /^command/i.test(argument) ? "" : description;
  return [argument, tool, about, isObject(property) ? property.description : ""].some(
    (text) => typeof text === "string" && /(?<!no)sql|postgres|mariadb/i.test(text),
  );
}

/** Whether the tool may be given SQL of any kind, and so does whatever that says. */
export function takesSql(tool: Tool, args: Args): boolean {
  const start =
    /^[\s(]*(--|\/\*|(select|with|insert|update|delete|merge|create|alter|drop|truncate|grant|begin|call|do|pragma|explain)\s)/i;
  return Object.entries(args).some(
    ([name, value]) =>
      /sql/i.test(name) || (sqlNames.test(name) && (isSqlArgument(tool, name) || start.test(String(value)))),
  );
}
