/** What a reverse source needs of the two databases. It changes nothing. */
import { someNames } from "../../domain/format";
import { replicationStep, SERVICES, type ServiceName, type Step } from "../../domain/hosted-services";
import type { NotCarried } from "../../domain/jobs/cutover";
import { messageOf } from "../../domain/problem";
import type { Definition } from "../../domain/source/definition";
import type { ExportRecord } from "../../export/record";
import { Connection } from "../../postgres/connection";
import { parseConnectionString } from "../../postgres/connection-string";
import { SERVICE_SQL } from "../../postgres/hosted-service";
import { quoteName } from "../../postgres/quote";
import { ownsDatabase } from "../../postgres/read-only";
import { readRole } from "../../postgres/sessions";
import { canDecode, WAL_LEVELS_SQL, type WalLevels } from "../../postgres/wal-level";
import { incompatibilities } from "../../schema/diff/compatibility";
import { readPublication } from "../../schema/read/publication";
import { readTargets } from "../../schema/read/target";
import { hasProgressSchema } from "../progress/schema";
import { SEALED_EPOCH } from "../progress/seal";
import { listUnliftableTriggers } from "./cloned-triggers";

/** Its own, and one for a snapshot: without that it could follow no new table, and its cutover could not verify. */
const SLOTS_NEEDED = 2;

export interface WayBackSides {
  definition: Definition;
  /** The upstream's primary. */
  old: Connection;
  destination: Connection;
  /** The source's live exports. */
  records: readonly ExportRecord[];
  /** Those of a reverse source that this cutover has begun to make. */
  own: { id: string; slot: string } | null;
}

export function obstacle(message: string, sql: string | null = null): NotCarried {
  const remedy = { text: "Remove that cause, or cut over without reverse." };
  return sql === null ? { code: "no_way_back", message, sql, remedy } : { code: "no_way_back", message, sql };
}

function mendedBy(message: string, step: Step): NotCarried {
  return typeof step === "string" ? { ...obstacle(message), remedy: { text: step } } : obstacle(message, step.sql);
}

const inOld = (sql: string): string => `-- Run this on the upstream:\n${sql}`;

const SERVER_SQL = `
  SELECT ${WAL_LEVELS_SQL} AS "walLevels", slots, senders, ${SERVICE_SQL} AS service,
    slots - (SELECT count(*)::int FROM pg_replication_slots WHERE slot_name IS DISTINCT FROM $1) AS "freeSlots",
    senders - (SELECT count(*)::int FROM pg_stat_replication) AS "freeSenders"
  FROM (SELECT current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int) s (slots, senders)`;

async function checkNewServer({ definition, destination, own }: WayBackSides): Promise<NotCarried[]> {
  const server = await destination.row<
    Record<"slots" | "senders" | "freeSlots" | "freeSenders", number> & {
      walLevels: WalLevels;
      service: ServiceName | null;
    }
  >(SERVER_SQL, [own?.slot ?? null]);
  const setting = (name: string, value: string | number): Step =>
    server.service
      ? SERVICES[server.service].changeSetting({ name, value: String(value), needs: "restart" })
      : { sql: `ALTER SYSTEM SET ${name} = ${value}; -- Then restart the server.` };
  const found = [
    !canDecode(server.walLevels, destination.major, "primary") &&
      mendedBy(
        `The destination's wal_level is ${server.walLevels.configured}, and not logical.`,
        setting("wal_level", "logical"),
      ),
    server.freeSlots < SLOTS_NEEDED &&
      mendedBy(
        `The destination's server has ${server.freeSlots} free replication slots, and the way back needs ${SLOTS_NEEDED}.`,
        setting("max_replication_slots", server.slots + SLOTS_NEEDED),
      ),
    server.freeSenders < SLOTS_NEEDED &&
      mendedBy(
        `The destination's server has ${server.freeSenders} free WAL senders, and the way back needs ${SLOTS_NEEDED}.`,
        setting("max_wal_senders", server.senders + SLOTS_NEEDED),
      ),
  ].filter((one) => one !== false);
  if (server.freeSenders < 1) return found;
  const options = { applicationName: "tidemark", replication: true };
  const refusal = await Connection.using(definition.destination_url, options, () => Promise.resolve(null)).catch(
    messageOf,
  );
  if (refusal === null) return found;
  const step = replicationStep(server.service, await readRole(destination));
  return [...found, mendedBy(`The destination refuses a replication connection: ${refusal}.`, step)];
}

// A foreign key that refers to a replicated table is dropped from the table that has it.
const OWNERS_SQL = `
  WITH named AS (SELECT to_regclass(name)::oid AS oid FROM unnest($1::text[]) name),
    tables AS (SELECT oid FROM named UNION SELECT pg_partition_ancestors(oid) FROM named)
  SELECT DISTINCT relowner::regrole::text AS owner FROM pg_class
  WHERE NOT pg_has_role(relowner, 'USAGE') AND (oid IN (TABLE tables)
    OR $2 AND oid IN (SELECT conrelid FROM pg_constraint WHERE contype = 'f' AND confrelid IN (TABLE tables))) ORDER BY 1`;

async function checkOwners({ old, destination, records }: WayBackSides): Promise<NotCarried[]> {
  const names = records.map(({ table }) => quoteName(table));
  const found: NotCarried[] = [];
  for (const connection of [old, destination]) {
    const owners = (await connection.rows<{ owner: string }>(OWNERS_SQL, [names, connection === old])).map(
      ({ owner }) => owner,
    );
    if (owners.length === 0) continue;
    const sql = `GRANT ${owners.join(", ")} TO ${await readRole(connection)};`;
    const message = `Tidemark's role must own the tables of the ${connection === old ? "upstream" : "destination"}, and some belong to ${someNames(owners)}.`;
    found.push(obstacle(message, connection === old ? inOld(sql) : sql));
  }
  return found;
}

async function checkOldDatabase({ definition, old, records, own }: WayBackSides): Promise<NotCarried[]> {
  if (parseConnectionString(definition.primary_url ?? definition.upstream_url).sessionKind === "read-write")
    return [
      obstacle("With target_session_attrs=read-write, Tidemark could not reach a read-only upstream. Use primary."),
    ];
  if (!(await ownsDatabase(old))) {
    const { sql } = await old.row<{ sql: string }>(
      "SELECT format('GRANT %s TO %I;', datdba::regrole, current_user) AS sql FROM pg_database WHERE datname = current_database()",
    );
    return [
      obstacle("Only the upstream database's owner may keep it read-only and make it writable again.", inOld(sql)),
    ];
  }
  if (await old.execute("SELECT FROM pg_namespace WHERE nspname = 'tidemark' AND NOT pg_has_role(nspowner, 'USAGE')"))
    return [
      obstacle("The upstream has a schema tidemark of another role, where the way back would keep its progress."),
    ];
  if (!(await hasProgressSchema(old))) return [];
  const others = await old.rows<{ name: string }>(
    `SELECT DISTINCT s.name FROM tidemark.sources s JOIN tidemark.exports e ON e.source_id = s.id
     WHERE epoch <> $1 AND s.id IS DISTINCT FROM $2 AND (schema_name, table_name) IN (SELECT * FROM unnest($3::text[], $4::text[]))`,
    [SEALED_EPOCH, own?.id ?? null, records.map(({ table }) => table.schema), records.map(({ table }) => table.name)],
  );
  return others.map(({ name }) =>
    obstacle(`The source ${name} writes to the upstream's tables. Cut it over or delete it.`),
  );
}

async function checkTriggers({ old, records }: WayBackSides): Promise<NotCarried[]> {
  const names = await listUnliftableTriggers(
    old,
    records.map(({ table }) => quoteName(table)),
  );
  if (names.length === 0) return [];
  const message = `The upstream's minor version lets only a superuser disable a partitioned table's row triggers, so these would act on the rows that come back: ${someNames(names)}.`;
  const text =
    "Update the upstream to its last minor version, put each trigger on the partitions instead, or cut over without reverse.";
  return [{ ...obstacle(message), remedy: { text } }];
}

/** Going back would delete what never arrived. */
async function checkTables({ definition, old, destination, records }: WayBackSides): Promise<NotCarried[]> {
  const publication = definition.publication === null ? null : await readPublication(old, definition.publication);
  const filtered = new Set(publication?.tables.flatMap(({ oid, rowFilter }) => (rowFilter ? oid : [])));
  const partial = records.filter(
    ({ relationOid, baseline }) =>
      filtered.has(relationOid) ||
      (baseline &&
        (baseline.shape.leaves !== null || baseline.shape.columns.length > baseline.definition.columns.length)),
  );
  const names = records.map(({ table }) => table);
  const [olds, news] = await Promise.all([readTargets(old, names), readTargets(destination, names)]);
  const misfits = names.flatMap((name, place) => {
    const [target, columns] = [olds[place], news[place]?.columns];
    if (!target || !columns) return [];
    const wanted = columns.map(
      ({ name, type, generated }) => ({ name, type, generated: generated ? "stored" : "no" }) as const,
    );
    const reasons = incompatibilities({ columns: wanted }, target);
    return reasons.length > 0 ? `${quoteName(name)} (${reasons.join(" ")})` : [];
  });
  const partialNames = someNames(partial.map(({ table }) => quoteName(table)));
  return [
    partial.length > 0 &&
      obstacle(
        `The publication leaves out rows or columns of these tables, or sends them through their root: ${partialNames}.`,
      ),
    misfits.length > 0 && obstacle(`The upstream's tables cannot take the destination's rows: ${someNames(misfits)}.`),
  ].filter((one) => one !== false);
}

export async function listWayBackObstacles(sides: WayBackSides): Promise<NotCarried[]> {
  const found: NotCarried[] = [];
  for (const check of [checkNewServer, checkOwners, checkOldDatabase, checkTriggers, checkTables])
    found.push(...(await check(sides)));
  return found;
}

/** They do not block: what they do is the user's to know. */
export async function listFiredEventTriggers(old: Connection): Promise<NotCarried[]> {
  const rows = await old.rows<{ name: string }>(
    "SELECT quote_ident(evtname) AS name FROM pg_event_trigger WHERE evtenabled <> 'D' AND evtevent <> 'login' ORDER BY 1",
  );
  if (rows.length === 0) return [];
  const names = rows.map(({ name }) => name);
  return [
    {
      code: "way_back_event_triggers",
      message: `The way back's DDL may fire these event triggers of the upstream: ${someNames(names)}.`,
      sql: inOld(names.map((name) => `ALTER EVENT TRIGGER ${name} DISABLE;`).join("\n")),
      blocks: false,
    },
  ];
}
