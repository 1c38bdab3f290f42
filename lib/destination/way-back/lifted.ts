/**
 * The old database's triggers, rules, foreign keys, forced row security and checks that read tables, which must not act on
 * the rows of a reverse source. An owner can disable the first two, and has to drop the rest. Each is recorded in the
 * transaction that lifts it, by OID where it can be, so that it comes back also after a rename.
 */
import { chunksOf } from "../../domain/chunks";
import { messageOf } from "../../domain/problem";
import type { NamedCheck } from "../../domain/source/move";
import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import { isRefusal } from "../../schema/ddl/ddl-observer";
import { IS_CLONE_SQL } from "./cloned-triggers";
import { markSql } from "./marks";

/** A transaction holds a lock for each of its tables, and locks are a limited resource. */
const LIFTED_AT_ONCE_MAX = 50;

export const LIFTED_SCHEMA_SQL = `CREATE TABLE tidemark.lifted (
  source_id uuid REFERENCES tidemark.sources ON DELETE CASCADE,
  kind text,
  object oid,
  holder oid NOT NULL,
  name name NOT NULL,
  label text NOT NULL,
  details jsonb NOT NULL,
  PRIMARY KEY (source_id, kind, object),
  UNIQUE (source_id, kind, holder, name)
)`;

const label = (type: string, name: string): string =>
  `format('${type} %s %s in schema %s', c.relname, ${name}, (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace))`;

const CONSTRAINT_DETAILS = `'isValid', k.convalidated, 'comment', obj_description(k.oid, 'pg_constraint')`;
const DEFINITION = "regexp_replace(pg_get_constraintdef(k.oid), ' NOT VALID$', '')";

/** What follows a key's two lists of columns. A list of ON DELETE SET NULL stays as text. */
const KEY_TAIL = String.raw`substring(${DEFINITION} FROM '^FOREIGN KEY \((?:"[^"]*"|[^")])*\) REFERENCES (?:"[^"]*"|[^"(])*\((?:"[^"]*"|[^")])*\)(.*)$')`;

// A partition's trigger is recorded even if it is off, since enabling its parent's would enable it too.
const FIND_SQL = `
  WITH named AS (SELECT to_regclass(name)::oid AS oid FROM unnest($1::text[]) name),
    tables AS (SELECT oid FROM named UNION SELECT pg_partition_ancestors(oid) FROM named)
  SELECT * FROM (
    SELECT 'trigger' AS kind, t.oid AS object, c.oid AS holder, tgname AS name, ${label("TRIGGER", "tgname")} AS label,
      jsonb_build_object('state', tgenabled) AS details,
      format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', c.oid::regclass, tgname) AS sql
    FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid, LATERAL (SELECT ${IS_CLONE_SQL}) parent (is_clone)
    WHERE c.oid IN (TABLE tables) AND NOT tgisinternal AND (tgenabled <> 'D' OR is_clone)
      OR c.oid IN (TABLE tables) AND is_clone AND tgconstrrelid = 0 AND tgconstrindid = 0
    UNION ALL SELECT 'rule', r.oid, c.oid, rulename, ${label("RULE", "rulename")}, jsonb_build_object('state', ev_enabled),
      format('ALTER TABLE ONLY %s DISABLE RULE %I', c.oid::regclass, rulename)
    FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class WHERE c.oid IN (TABLE tables) AND ev_enabled <> 'D'
    UNION ALL SELECT 'foreign key', k.oid, c.oid, conname, ${label("FK CONSTRAINT", "conname")},
      jsonb_build_object('columns', conkey, 'referenced', confrelid, 'referencedColumns', confkey, 'tail', ${KEY_TAIL}, ${CONSTRAINT_DETAILS}),
      format('ALTER TABLE %s DROP CONSTRAINT %I', c.oid::regclass, conname)
    FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid
    WHERE contype = 'f' AND conparentid = 0 AND (c.oid IN (TABLE tables) OR confrelid IN (TABLE tables))
    UNION ALL SELECT 'check', k.oid, greatest(conrelid, contypid), conname, format('CHECK %s', conname),
      jsonb_build_object('isDomain', contypid <> 0, 'definition', ${DEFINITION}, ${CONSTRAINT_DETAILS}),
      format('ALTER %s %s DROP CONSTRAINT %I', holder_kind, holder, conname)
    FROM unnest($2::text[], $3::text[], $4::text[]) wanted (holder_kind, holder, name)
    JOIN pg_constraint k ON conname = wanted.name AND contype = 'c' AND coninhcount = 0
      AND CASE holder_kind WHEN 'TABLE' THEN conrelid = to_regclass(holder) ELSE contypid = to_regtype(holder) END
    UNION ALL SELECT 'forced row security', c.oid, c.oid, relname, format('FORCE ROW LEVEL SECURITY of %s', c.oid::regclass), '{}',
      format('ALTER TABLE ONLY %s NO FORCE ROW LEVEL SECURITY', c.oid::regclass)
    FROM pg_class c WHERE c.oid IN (TABLE tables) AND relforcerowsecurity) found`;

/** May be repeated, also after a deletion that failed has put some back. The first record of each stands. */
export async function liftRowRules(
  writer: Connection,
  sourceId: string,
  tables: readonly QualifiedName[],
  checks: readonly NamedCheck[],
): Promise<void> {
  const distinct = [...new Map(checks.map((one) => [JSON.stringify([one.holder, one.name]), one])).values()];
  const found = await writer.rows<{ sql: string }>(FIND_SQL, [
    tables.map(quoteName),
    distinct.map(({ kind }) => kind),
    distinct.map(({ holder }) => quoteName(holder)),
    distinct.map(({ name }) => name),
  ]);
  for (const some of chunksOf(found, LIFTED_AT_ONCE_MAX))
    await writer.transaction(async () => {
      await writer.execute(
        `INSERT INTO tidemark.lifted SELECT $1, kind, object, holder, name, label, details
         FROM json_populate_recordset(NULL::tidemark.lifted, $2) ON CONFLICT DO NOTHING`,
        [sourceId, JSON.stringify(some)],
      );
      await writer.execute([...some.map(({ sql }) => sql), markSql(sourceId)].join(";\n"));
    });
}

const columnList = (table: string, numbers: string): string => `(
  SELECT string_agg(quote_ident(attname), ', ' ORDER BY place) FROM jsonb_array_elements_text(details -> '${numbers}') WITH ORDINALITY wanted (number, place)
  JOIN pg_attribute ON attrelid = ${table} AND attnum = number::int2 AND NOT attisdropped HAVING count(*) = jsonb_array_length(details -> '${numbers}'))`;

const REFERENCED = "(details ->> 'referenced')::oid";
const ENABLING = `CASE details ->> 'state' WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE' END`;

// A statement is null where its table or a column is gone. Keys come before forced row security, under which an owner
// cannot validate them, and a parent's trigger before those of its partitions.
const RESTORING_SQL = `
  SELECT kind, label, CASE
      WHEN kind = 'trigger' THEN (SELECT format('%s %s TRIGGER %I', alter_holder, ${ENABLING}, tgname) FROM pg_trigger WHERE oid = object)
      WHEN kind = 'rule' THEN (SELECT format('%s %s RULE %I', alter_holder, ${ENABLING}, rulename) FROM pg_rewrite WHERE oid = object)
      WHEN kind = 'forced row security' THEN alter_holder || ' FORCE ROW LEVEL SECURITY'
      WHEN NOT is_there THEN alter_holder || format(' ADD CONSTRAINT %I ', name) || CASE kind WHEN 'check' THEN details ->> 'definition' ELSE
          'FOREIGN KEY (' || ${columnList("holder", "columns")} || ') REFERENCES ' || ${REFERENCED}::regclass
          || ' (' || ${columnList(REFERENCED, "referencedColumns")} || ')' || (details ->> 'tail') END
        || CASE WHEN kind = 'foreign key' AND c.relkind = 'p' AND (details -> 'isValid')::bool THEN '' ELSE ' NOT VALID' END
        || coalesce(format('; COMMENT ON CONSTRAINT %I ON %s IS ', name, CASE WHEN is_domain THEN 'DOMAIN ' || holder::regtype ELSE holder::regclass::text END)
          || quote_literal(details ->> 'comment'), '')
    END AS restore,
    CASE WHEN (details -> 'isValid')::bool THEN alter_holder || format(' VALIDATE CONSTRAINT %I', name) END AS validate,
    coalesce(is_there, false) AS "isThere"
  FROM tidemark.lifted LEFT JOIN pg_class c ON c.oid = holder,
    LATERAL (SELECT coalesce((details -> 'isDomain')::bool, false) AS is_domain) d,
    LATERAL (SELECT CASE WHEN is_domain THEN (SELECT 'ALTER DOMAIN ' || oid::regtype FROM pg_type WHERE oid = holder)
        ELSE 'ALTER TABLE ' || c.oid::regclass END AS alter_holder,
      EXISTS (SELECT FROM pg_constraint WHERE conname = name AND conrelid = holder AND contype IN ('f', 'c'))
        OR is_domain AND EXISTS (SELECT FROM pg_constraint WHERE conname = name AND contypid = holder) AS is_there) a
  WHERE source_id = $1 AND ($2::text[] IS NULL OR kind IN ('trigger', 'rule') OR kind = 'foreign key' AND label NOT IN (SELECT unnest($2)))
  ORDER BY kind = 'forced row security', CASE WHEN c.relispartition THEN (SELECT count(*) FROM pg_partition_ancestors(c.oid)) ELSE 0 END, object`;

export interface Lifted {
  kind: "trigger" | "rule" | "foreign key" | "check" | "forced row security";
  /** Of a trigger, a rule or a foreign key: as a schema dump has it. */
  label: string;
  restore: string | null;
  validate: string | null;
  /** Of a constraint: the table has one of its name. */
  isThere: boolean;
}

/** With `carriedKeys`, the labels of some foreign keys, it gives only the triggers, the rules and the other keys. */
export function readLifted(
  destination: Connection,
  sourceId: string,
  carriedKeys?: readonly string[],
): Promise<Lifted[]> {
  return destination.rows<Lifted>(RESTORING_SQL, [sourceId, carriedKeys ?? null]);
}

export interface Unrestored {
  label: string;
  reason: string;
  sql: string;
  /** It holds for new rows. */
  isOnlyUnvalidated: boolean;
}

/** Gives the server's refusal. */
async function attempt(
  destination: Connection,
  sourceId: string,
  statements: readonly string[],
): Promise<string | null> {
  if (statements.length === 0) return null;
  try {
    await destination.execute(`SET LOCAL synchronous_commit = off; ${statements.join(";\n")}; ${markSql(sourceId)}`);
    return null;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return messageOf(error);
  }
}

/** In short transactions, so that no lock is held for long. One that is refused stops no other. */
export async function restoreLifted(
  destination: Connection,
  sourceId: string,
  lifted: readonly Lifted[],
  steps: readonly ("restore" | "validate")[],
): Promise<Unrestored[]> {
  const failures: Unrestored[] = [];
  const enablings = steps.includes("restore") ? lifted.filter(({ kind }) => kind === "trigger" || kind === "rule") : [];
  const done = new Set<Lifted>();
  for (const some of chunksOf(enablings, LIFTED_AT_ONCE_MAX))
    if (
      (await attempt(
        destination,
        sourceId,
        some.flatMap(({ restore }) => restore ?? []),
      )) === null
    )
      for (const one of some) done.add(one);
  for (const one of lifted.filter((one) => !done.has(one) && (one.restore !== null || one.isThere)))
    for (const step of steps) {
      const sql = one[step];
      const reason = sql === null ? null : await attempt(destination, sourceId, [sql]);
      if (reason === null) continue;
      failures.push({ label: one.label, reason, sql: `${String(sql)};`, isOnlyUnvalidated: step === "validate" });
      break;
    }
  // A commit that waits for the disk takes the earlier ones with it.
  if (lifted.length > 0) await destination.execute("UPDATE tidemark.format SET version = version");
  return failures;
}

export async function forgetLifted(destination: Connection, sourceId: string): Promise<void> {
  await destination.execute("DELETE FROM tidemark.lifted WHERE source_id = $1", [sourceId]);
}

/** By the OID of a trigger or a rule: the statement that a dump would have of it, had it not been disabled. */
export async function readLiftedStates(destination: Connection, sourceId: string): Promise<Map<string, string>> {
  const rows = await destination.rows<{ key: string; state: string }>(
    `SELECT upper(kind) || ' ' || object AS key, ${ENABLING} AS state FROM tidemark.lifted
     WHERE source_id = $1 AND kind IN ('trigger', 'rule')`,
    [sourceId],
  );
  return new Map(rows.map(({ key, state }) => [key, state]));
}
