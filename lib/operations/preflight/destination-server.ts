import { readDatabaseMarks } from "../../destination/origins";
import { readSwitchTime } from "../../destination/progress/seal";
import { whyWritesCannotBeRefused } from "../../destination/write-refusal";
import { PROGRESS_SCHEMA } from "../../domain/names";
import type { Definition } from "../../domain/source/definition";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { PreflightCheck } from "../../domain/views/view";
import type { Server } from "../sources/connections/request-connections";
import { check, failed } from "./check";
import { isPrimaryOf } from "./standby";

/** `identity` is the upstream's, where it could be read. */
export async function checkDistinct(
  upstream: Server,
  identity: UpstreamIdentity | null,
  destination: Server,
): Promise<PreflightCheck> {
  const same =
    upstream.databaseKey === destination.databaseKey ||
    (upstream.isStandby && (await isPrimaryOf(upstream, identity, destination)));
  return check(
    "destination_is_upstream",
    "The destination is not the upstream's database.",
    same && {
      message: `The destination is the very database that the upstream ${upstream.isStandby ? "is a standby of" : "is"}.`,
      fix: "Choose another database. It may be on the same server.",
    },
  );
}

const ACCESS_SQL = `
  SELECT current_setting('default_transaction_read_only')::bool AS "readOnly",
    has_database_privilege(current_database(), 'CREATE') AS "mayCreate",
    NOT EXISTS (
      SELECT FROM pg_namespace n WHERE nspname = $1 AND NOT (
        has_schema_privilege(n.oid, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE') AND NOT EXISTS (
          SELECT FROM pg_class c, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
          WHERE relnamespace = n.oid AND relkind IN ('r', 'p')
            AND NOT has_table_privilege(c.oid, privilege)))) AS "mayRecord"`;

export async function checkDestinationAccess(destination: Server): Promise<PreflightCheck[]> {
  const { sqlRole, sqlDatabase } = destination;
  const on = "destination";
  if (destination.isStandby)
    return [
      failed("destination_writable", {
        message: "The destination is a standby, which takes no writes.",
        fix: "Give the address of a primary.",
      }),
    ];
  const access = await destination.connection.row<{ readOnly: boolean; mayCreate: boolean; mayRecord: boolean }>(
    ACCESS_SQL,
    [PROGRESS_SCHEMA],
  );
  return [
    check(
      "destination_writable",
      "The destination takes writes.",
      access.readOnly && {
        message: `In the destination, transactions of the role ${sqlRole} are read-only.`,
        fix: {
          on,
          sql: [
            "SET default_transaction_read_only = off;",
            `ALTER ROLE ${sqlRole} IN DATABASE ${sqlDatabase} SET default_transaction_read_only = off;`,
          ],
        },
      },
    ),
    check(
      "destination_database_privilege",
      `The role ${sqlRole} may create schemas in the destination.`,
      !access.mayCreate && {
        message: `The role ${sqlRole} may not create schemas in the destination, where Tidemark keeps its progress in one named ${PROGRESS_SCHEMA}.`,
        fix: { on, sql: [`GRANT CREATE ON DATABASE ${sqlDatabase} TO ${sqlRole};`] },
      },
    ),
    check(
      "progress_schema",
      `No other role's schema ${PROGRESS_SCHEMA} is in the way.`,
      !access.mayRecord && {
        message: `The destination's schema ${PROGRESS_SCHEMA} was made by another role, and ${sqlRole} may not write to it.`,
        fix: {
          on,
          sql: ["SCHEMA", "ALL TABLES IN SCHEMA", "ALL SEQUENCES IN SCHEMA", "ALL FUNCTIONS IN SCHEMA"].map(
            (objects) => `GRANT ALL ON ${objects} ${PROGRESS_SCHEMA} TO ${sqlRole};`,
          ),
        },
      },
    ),
  ];
}

export async function checkWritesRefusable(
  { connection }: Server,
  { destination_writes, destination_url }: Definition,
): Promise<PreflightCheck[]> {
  if (destination_writes !== "refused") return [];
  const obstacle = await whyWritesCannotBeRefused(connection, destination_url);
  const passed = "The destination will be read-only for all but Tidemark, and its open sessions will be ended.";
  return [check("cannot_refuse_writes", passed, obstacle && { message: obstacle.message, fix: obstacle.hint })];
}

/** `keep` copies nothing, so what the upstream has been written since a cutover to it would never arrive. */
export async function checkNoGap(
  upstream: Server,
  destination: Server,
  { existing_rows }: Definition,
): Promise<PreflightCheck[]> {
  if (existing_rows !== "keep") return [];
  const { systemIdentifier, databaseOid } = await readDatabaseMarks(destination.connection);
  const at =
    systemIdentifier === null ? null : await readSwitchTime(upstream.connection, { systemIdentifier, databaseOid });
  if (!at) return [];
  return [
    failed("cutover_gap", {
      level: "warning",
      message: `A cutover parted these two databases at ${at.toISOString()}. With keep, nothing that the upstream was written since then will arrive.`,
      fix: 'Set existing_rows to "merge". A cutover with reverse makes a way back that has no gap.',
    }),
  ];
}
