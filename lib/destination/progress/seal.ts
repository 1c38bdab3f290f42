import { parseLsn, type Lsn } from "../../domain/lsn";
import type { Connection } from "../../postgres/connection";
import { withdrawAnnouncement } from "../origins";

/** No worker has this epoch, so the fence stops every write of the source. */
export const SEALED_EPOCH = "00000000-0000-0000-0000-000000000000";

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
