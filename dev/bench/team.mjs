// What a team's ledger costs the built command line, against a PostgreSQL on loopback that syncs every commit.
// Its longest project takes 3 GB of the temporary folder.
import { rmSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { startProxy } from "../postgres-proxy.mjs";
import { makeServer } from "../postgres.mjs";
import { cli, inScratch, interleave, median, node, part, timed, write } from "./parts/rig.mjs";

const entries = 1_000_000;
const writes = 300;
const dayMs = 86_400_000;

const script = `import { tools } from "holdfast";
  export const meta = { tools: ["w__*"], input: { type: "object", additionalProperties: true } };
  export function run({ first, count }) {
    for (let n = first; n < first + count; n++) tools.w__write({ n }, { key: "write-" + n });
  }`;

function makeRig(folder, url, client) {
  let [machines, batches] = [0, 0];
  return {
    url,
    query: async (sql, values) => (await client.query(sql, values)).rows,
    /** A clone with an empty home. Without a project its ledger is in files. */
    newMachine(project, { address = url, budget } = {}) {
      const home = join(folder, String(++machines));
      const config = {
        workers: { w: { command: process.execPath, args: [part("worker.mjs")] } },
        rules: [{ tool: "w__write", then: "allow", budget }],
        ledger: project && { url: "${env:HOLDFAST_LEDGER}", project },
      };
      write(join(home, "project/.holdfast/config.json"), JSON.stringify(config));
      write(join(home, "project/.holdfast/scripts/send.js"), script);
      const holdfast = (...words) => node(home, [cli, ...words, "--trust"], { HOLDFAST_LEDGER: address });
      const send = (count) => holdfast("script", "send", JSON.stringify({ first: ++batches * 1000, count }));
      return { holdfast, send };
    },
  };
}

async function measureWrite({ newMachine }) {
  const perWrite = (machine) => async () =>
    ((await timed(() => machine.send(writes + 1))) - (await timed(() => machine.send(1)))) / writes;
  const times = await interleave(5, { team: perWrite(newMachine("one")), files: perWrite(newMachine()) });
  const [team, files] = [median(times.team), median(times.files)];
  return {
    measure: "What a keyed write costs more than with files",
    value: `${(team - files).toFixed(2)} ms (${team.toFixed(2)} against ${files.toFixed(2)})`,
    target: "under 5 ms",
  };
}

/** Copies the lines of a real write under ids and keys of their own, spread over the last day. */
async function fill({ newMachine, query }, project) {
  await newMachine("model").send(1);
  // Indexes are far quicker to build afterwards.
  const indexes = await query(
    "select indexname, indexdef from pg_indexes where (schemaname, tablename) = ('holdfast', 'lines') and indexname !~ 'pkey'",
  );
  for (const { indexname } of indexes) await query(`drop index holdfast.${indexname}`);
  const [intent] = await query(
    "select subject, at, print, line from holdfast.lines where project = 'model' and type = 'intent'",
  );
  await query(
    `insert into holdfast.lines (project, number, login, type, subject, at, key, print, script, line, attachment)
    select $1, n * 2 + (type = 'outcome')::int - 1, login, type, id, time,
      left(md5(key || n), length(key)), left(md5(print || n), length(print)), script,
      replace(replace(replace(replace(line, $2, id), $3::text, time::text), $4, left(md5($4 || n), length($4))), $5, $5 || n),
      attachment
    from generate_series(1, ${entries}) n,
      lateral (select left(md5(n::text), length($2)) id, $3::text::bigint - ${dayMs} * 23::bigint / 24 * (${entries} - n) / ${entries} as time) its,
      lateral (select * from holdfast.lines where project = 'model' and subject = $2 order by number) real`,
    [project, intent.subject, intent.at, intent.print, JSON.parse(intent.line).key],
  );
  for (const { indexdef } of indexes) await query(indexdef);
  await query("vacuum analyze holdfast.lines");
  await query("checkpoint");
}

async function measureFirstWrite(rig) {
  await fill(rig, "long");
  const first = (project, options) => () => timed(() => rig.newMachine(project, options).send(1));
  const times = await interleave(7, { long: first("long"), empty: first("empty"), files: first() });
  const [long, empty, files] = [times.long, times.empty, times.files].map((each) => Math.round(median(each)));
  const budget = { max: entries * 2, per: "hour" };
  const budgeted = await interleave(3, { long: first("long", { budget }) });
  return [
    {
      measure: `A new machine's first write among ${entries.toLocaleString("en")} entries, from the command's start to its end`,
      value: `${long} ms; an empty project ${empty}, files ${files}`,
      target: "under 1 s",
    },
    {
      measure: `The same under an hourly budget, which counts ${Math.round(entries / 23).toLocaleString("en")} of them`,
      value: `${Math.round(median(budgeted.long))} ms`,
      target: "none",
    },
  ];
}

/** Counts only the time in which every process was writing. */
async function writesPerSecond({ newMachine, query }, project, processes, count, address) {
  await Promise.all(Array.from({ length: processes }, () => newMachine(project, { address }).send(count)));
  const [{ rate }] = await query(
    `with intents as (select stored_at, line::json ->> 'sender' sender from holdfast.lines where project = $1 and type = 'intent'),
      spans as (select min(stored_at) began, max(stored_at) ended from intents group by sender),
      shared as (select max(began) began, min(ended) ended from spans)
    select round(count(*) / extract(epoch from ended - began)) rate
    from shared, intents where stored_at > began and stored_at <= ended group by began, ended`,
    [project],
  );
  return rate;
}

async function measureRate(rig, port, delayMs) {
  const proxy = delayMs > 0 ? await startProxy(port, { delayMs }) : undefined;
  const address = rig.url.replace(`:${port}/`, `:${proxy?.port ?? port}/`);
  try {
    const rates = [];
    for (const processes of [1, 4, 8])
      rates.push(
        await writesPerSecond(rig, `rate-${delayMs}-${processes}`, processes, delayMs ? 100 : 300, address),
      );
    return {
      measure: `Writes a second in one project from 1, 4 and 8 processes, ${delayMs ? `${delayMs} ms away` : "on loopback"}`,
      value: rates.join("; "),
      target: "none",
    };
  } finally {
    proxy?.close();
  }
}

export default async function measureTeam() {
  const server = await makeServer(["fsync=on", "max_wal_size=1GB"]);
  const client = new pg.Client({ connectionString: server.url, ssl: false });
  try {
    await server.start();
    await client.connect();
    return await inScratch(async (folder) => {
      const rig = makeRig(folder, server.url, client);
      await rig.newMachine("one").holdfast("ledger", "init");
      return [
        await measureWrite(rig),
        await measureRate(rig, server.port, 0),
        await measureRate(rig, server.port, 10),
        ...(await measureFirstWrite(rig)),
      ];
    });
  } finally {
    await client.end();
    await server.stop();
    rmSync(server.folder, { recursive: true, force: true });
  }
}
