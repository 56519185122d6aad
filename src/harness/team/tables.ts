// The tables of a team's ledger. Members may read them, but write only through these functions, which stamp each
// line with its login. Membership is the right to use the schema.
import { UsageError } from "../../core/errors";
import { TeamConnection } from "./connection";

export const tablesVersion = 1;
/** Lines that are read or written at a time, so that nobody keeps the project's lock for long. */
export const pageLines = 500;

const tables = `
create schema holdfast;
create table holdfast.settings (
  id uuid not null default gen_random_uuid(),
  version integer not null,
  lease interval not null default '30 seconds'
);
insert into holdfast.settings (version) values (${tablesVersion});

-- A line and its attachment are JSON. They are stored as text, since PostgreSQL's JSON refuses some strings.
create table holdfast.lines (
  project text not null,
  number bigint not null,
  login text not null default session_user,
  stored_at timestamptz not null default clock_timestamp(),
  type text not null,
  subject text not null,
  at bigint not null,
  key text,
  print text,
  script text,
  hold text,
  line text not null,
  attachment text,
  primary key (project, number)
);
-- With the project first, a plan that was made for few lines would search this one by number.
create index on holdfast.lines (subject, project, number);
create index on holdfast.lines (project, at, number) where type = 'intent';
create index on holdfast.lines (project, key) where key is not null;
create index on holdfast.lines (project, print, at) where print is not null;
create index on holdfast.lines (project, script, at) where script is not null;
create index on holdfast.lines (project, hold) where hold is not null;

-- The writes and holds that have not ended, so that a new machine need not read every line.
create table holdfast.open (
  project text, subject text, login text not null, state text not null, primary key (project, subject)
);
create table holdfast.senders (
  project text, sender text, login text not null, expires timestamptz not null, primary key (project, sender)
);
create table holdfast.turns (
  project text, name text, sender text not null, token uuid not null default gen_random_uuid(),
  primary key (project, name)
);`;

const asOwner = "language plpgsql security definer set search_path = pg_catalog, pg_temp";
// Planning takes longer than running, so plans are kept. They must then suit the tables once those have grown.
const keptPlans = "set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off";
// One snapshot for all that it returns.
const reading = `language plpgsql stable ${keptPlans}`;
// While the table is small, max() gets a plan that reads every line of the project.
const lastNumber =
  "coalesce((select number from holdfast.lines where project = of_project order by number desc limit 1), 0)";
const lock = "perform pg_advisory_xact_lock(hashtext('holdfast'), hashtext(of_project))";
const row = "json_build_array(number, login, type, subject, at, line)";

const functions = `
-- Takes the project's lock, renews or ends a sender's lease, and gives it those of the named turns that are free.
create function holdfast.enter(of_project text, me text, names text[], stays boolean) returns void ${asOwner} as $$
begin
  ${lock};
  if current_setting('synchronous_commit') = 'off' then set local synchronous_commit = on; end if;
  insert into holdfast.senders as old
    select of_project, me, session_user, clock_timestamp() + lease from holdfast.settings
    on conflict (project, sender) do update set expires = excluded.expires where old.login = session_user;
  if not found then raise 'That sender belongs to another login.'; end if;
  if not stays then
    delete from holdfast.senders where project = of_project and (sender = me or expires < clock_timestamp());
  end if;
  delete from holdfast.turns turn where project = of_project and case when sender = me then name <> all (names)
    else not exists (select from holdfast.senders its
      where its.project = of_project and its.sender = turn.sender and expires > clock_timestamp()) end;
  insert into holdfast.turns select of_project, unnest(names), me on conflict do nothing;
end $$;

-- A line that has no effect is left out, so a client may send one again, and only the first answer is stored.
create function holdfast.append(of_project text, given json) returns void ${asOwner} ${keptPlans} as $$
declare next record; last bigint; author text; standing text;
begin
  ${lock};
  last := ${lastNumber};
  for next in select * from json_to_recordset(given) as (
    type text, subject text, at bigint, key text, print text, script text, hold text, line text, attachment text,
    stays_open boolean, needs_second_person boolean
  ) loop
    select login into author from holdfast.lines
      where project = of_project and subject = next.subject order by number limit 1;
    select state into standing from holdfast.open where project = of_project and subject = next.subject;
    continue when (case
      when next.type in ('intent', 'asked') then author is null
      when next.type in ('settled', 'undoing', 'undone') then author is not null
      when next.type = 'outcome' then author = session_user and (standing = 'sent' or not exists (
        select from holdfast.lines where project = of_project and subject = next.subject and line = next.line))
      when next.type = 'closed' then author = session_user and standing <> 'sent'
      when next.type = 'declined' then standing in ('asked', 'asked of others')
      when next.type = 'approved' then standing = 'asked' or (standing = 'asked of others' and author <> session_user)
      when next.type = 'clock' then coalesce(author = session_user, true)
      else next.type = 'finished'
    end) is not true;
    last := last + 1;
    insert into holdfast.lines (project, number, type, subject, at, key, print, script, hold, line, attachment)
      values (of_project, last, next.type, next.subject, next.at, next.key, next.print, next.script, next.hold,
        next.line, next.attachment);
    if next.type in ('intent', 'asked') then
      insert into holdfast.open values (of_project, next.subject, session_user, case
        when next.type = 'intent' then 'sent' when next.needs_second_person then 'asked of others' else 'asked' end);
    elsif next.type in ('approved', 'declined') then
      update holdfast.open set state = 'answered' where project = of_project and subject = next.subject;
    elsif next.type = 'closed'
      or (next.type in ('outcome', 'settled') and standing = 'sent' and next.stays_open is not true) then
      delete from holdfast.open where project = of_project and subject = next.subject;
    end if;
  end loop;
end $$;

-- The next lines after a reader's last one, and who is alive. A new reader starts at the end.
create function holdfast.news(of_project text, after bigint) returns json ${reading} as $$
declare last bigint; up_to bigint;
begin
  last := ${lastNumber};
  up_to := least(last, after + ${pageLines});
  return (select json_build_object(
    'id', id, 'version', version, 'login', session_user,
    'leaseMs', extract(epoch from lease) * 1000, 'now', extract(epoch from clock_timestamp()) * 1000,
    'upTo', up_to, 'isBehind', up_to < last,
    'earlierMark', (select extract(epoch from stored_at) from holdfast.lines where project = of_project and number = after),
    'mark', (select extract(epoch from stored_at) from holdfast.lines where project = of_project and number = up_to),
    'rows', array(select ${row} from holdfast.lines
      where project = of_project and number > after and number <= up_to order by number),
    'senders', array(select sender from holdfast.senders where project = of_project and expires > clock_timestamp()),
    'turns', array(select json_build_array(name, sender, token) from holdfast.turns where project = of_project)
  ) from holdfast.settings);
end $$;

-- All lines about these writes and holds, and when the scripts that made those writes last finished.
create function holdfast.about(of_project text, up_to bigint, subjects text[]) returns json ${reading} as $$
begin
  return to_json(array(
    with found as (
      select its.* from (select distinct unnest(subjects) id) ids, lateral (
        select number, login, type, subject, at, line, script from holdfast.lines
        where project = of_project and subject = id and number <= up_to offset 0) its
    )
    select ${row} from (
      select * from found
      union all
      select its.* from (select distinct script from found) scripts, lateral (
        select number, login, type, subject, at, line, null from holdfast.lines
        where project = of_project and subject = scripts.script and number <= up_to order by number desc limit 1) its
    ) every order by number));
end $$;

create function holdfast.find(of_project text, up_to bigint, topics json) returns json ${reading} as $$
declare topic record; subjects text[] := '{}'; its text[];
begin
  for topic in select * from json_to_recordset(topics) as (kind text, value text, since bigint) loop
    case topic.kind
      when 'id' then its := array[topic.value];
      when 'key' then its := array(select subject from holdfast.lines where project = of_project and key = topic.value);
      when 'hold' then its := array(select subject from holdfast.lines where project = of_project and hold = topic.value);
      when 'print' then its := array(select subject from holdfast.lines
        where project = of_project and print = topic.value order by at desc limit 20);
      when 'script' then its := array(select subject from holdfast.lines
        where project = of_project and script = topic.value and at >= topic.since and login = session_user);
      when 'open' then its := array(
        select unnest(subject || array(select spender.subject from holdfast.lines spender
          where spender.project = of_project and spender.hold = open.subject))
        from holdfast.open where project = of_project and (state <> 'answered' or login = session_user));
    end case;
    subjects := array_cat(subjects, its);
  end loop;
  return holdfast.about(of_project, up_to, subjects);
end $$;

-- The latest writes before a place, back to a time.
create function holdfast.page(of_project text, up_to bigint, since bigint, before_at bigint, before_number bigint)
returns json ${reading} as $$
begin
  return holdfast.about(of_project, up_to, array(select subject from holdfast.lines
    where project = of_project and type = 'intent' and at >= since and (at, number) < (before_at, before_number)
      and number + 0 <= up_to
    order by at desc, number desc limit ${pageLines}));
end $$;`;

// A database's default privileges may hand out more on whatever is new.
const privileges = `
do $$ declare other text; begin
  for other in select distinct case grantee when 0 then 'public' else grantee::regrole::text end from (
    select nspowner, (aclexplode(nspacl)).grantee from pg_namespace where nspname = 'holdfast'
    union select relowner, (aclexplode(relacl)).grantee from pg_class where relnamespace = 'holdfast'::regnamespace
  ) granted where grantee <> nspowner loop
    execute format('revoke all on all tables in schema holdfast from %1$s; revoke all on schema holdfast from %1$s', other);
  end loop;
end $$;
grant select on all tables in schema holdfast to public;
grant execute on all functions in schema holdfast to public;`;

const membersQuery = `
select current_database() as database, array(
  select case grantee when 0 then 'public' else pg_get_userbyid(grantee)::text end
  from pg_namespace, aclexplode(coalesce(nspacl, acldefault('n', nspowner)))
  where nspname = 'holdfast' and privilege_type = 'USAGE' order by 1
) as members`;

export interface TeamSetUp {
  database: string;
  /** With the owner, and those that were added before. */
  members: string[];
}

export function refuseNewerTables(version: number): void {
  if (version > tablesVersion)
    throw new UsageError(
      `Its tables were made by a newer Holdfast (version ${version}). Update to use them.`,
    );
}

/** Makes the tables unless they exist, and lets these logins or roles in. It does all of that or nothing. */
export async function setUpTables(url: string, members: string[]): Promise<TeamSetUp> {
  const connection = new TeamConnection(url);
  try {
    const [, , state] = await connection.run<[unknown, unknown, { exists: boolean; encoding: string }]>(
      "begin",
      "select pg_advisory_xact_lock(hashtext('holdfast'))",
      "select to_regnamespace('holdfast') is not null as exists, getdatabaseencoding() as encoding",
    );
    if (state.encoding !== "UTF8")
      throw new UsageError(`The database's encoding is ${state.encoding}, and the ledger needs UTF8.`);
    if (!state.exists) await connection.run(tables, functions, privileges);
    const [settings] = await connection.run<[{ version: number; isOwner: boolean }]>(
      `select version, pg_has_role(nspowner, 'usage') as "isOwner" from holdfast.settings, pg_namespace where nspname = 'holdfast'`,
    );
    refuseNewerTables(settings.version);
    if (!settings.isOwner)
      throw new UsageError("The ledger is set up already, and only its owner can add members.");
    for (const member of members)
      await connection.run(`grant usage on schema holdfast to ${connection.name(member)}`);
    const [setUp] = await connection.run<[TeamSetUp]>(membersQuery, "commit");
    return setUp;
  } finally {
    connection.close();
  }
}
