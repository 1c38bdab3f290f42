import { parseLsn, type Lsn } from "../../domain/lsn";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { Connection } from "../../postgres/connection";
import { withdrawAnnouncement } from "../origins";
import { mayReadOwnTable } from "./own-tables";

type DatabaseIdentity = Pick<UpstreamIdentity, "systemIdentifier" | "databaseOid">;

/** No worker has this epoch, so the fence stops every write of the source. */
export const SEALED_EPOCH = "00000000-0000-0000-0000-000000000000";

/** Outlasts the sources: the databases from which a cutover has switched to this one. */
export const SWITCHES_SCHEMA_SQL = `CREATE TABLE tidemark.switches (
  system_identifier text,
  database_oid oid,
  at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (system_identifier, database_oid)
)`;

export async function recordSwitch(connection: Connection, from: DatabaseIdentity): Promise<void> {
  await connection.execute(
    "INSERT INTO tidemark.switches VALUES ($1, $2) ON CONFLICT (system_identifier, database_oid) DO UPDATE SET at = now()",
    [from.systemIdentifier, from.databaseOid ?? 0],
  );
}

/** Null where there was none, or the role may not see that. */
export async function readSwitchTime(connection: Connection, from: DatabaseIdentity): Promise<Date | null> {
  if (!(await mayReadOwnTable(connection, "switches"))) return null;
  const [row] = await connection.rows<{ at: Date }>(
    "SELECT at FROM tidemark.switches WHERE (system_identifier, database_oid) = ($1, $2)",
    [from.systemIdentifier, from.databaseOid ?? 0],
  );
  return row?.at ?? null;
}

/** Ends replication into the destination for good, and gives the position at which it ended. May be repeated. */
export async function sealSource(connection: Connection, sourceId: string): Promise<Lsn> {
  const { position } = await connection.row<{ position: string }>(
    "UPDATE tidemark.sources SET epoch = $2 WHERE id = $1 RETURNING position",
    [sourceId, SEALED_EPOCH],
  );
  await withdrawAnnouncement(connection, sourceId);
  return parseLsn(position);
}

export async function isSealed(connection: Connection, sourceId: string): Promise<boolean> {
  return (
    (await connection.execute("SELECT FROM tidemark.sources WHERE id = $1 AND epoch = $2", [sourceId, SEALED_EPOCH])) >
    0
  );
}
