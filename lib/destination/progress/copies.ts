/**
 * How far each stored copy has come. Ranges commit beside the stream and not behind its gate, so they have a fence of their
 * own: each slice sets a new token, in a transaction of the ledger's, and reads the progress there.
 */
import { randomUUID } from "node:crypto";
import type { PageRange } from "../../domain/page-ranges";
import type { Connection } from "../../postgres/connection";

export const COPIES_SCHEMA_SQL = `CREATE TABLE tidemark.copies (
  export_id uuid PRIMARY KEY REFERENCES tidemark.exports ON DELETE CASCADE,
  token uuid NOT NULL,
  progress json NOT NULL
)`;

export interface CopyProgress {
  /** The pages that are still to be read. */
  left: PageRange[];
  /** Those that came from pages. */
  rows: number;
  /** What reading touched keys again has added to them, or taken away. */
  mendedRows: number;
  rowsPerSecond: number | null;
}

export interface CopyFence {
  exportId: string;
  token: string;
}

export async function readCopyProgress(connection: Connection, sourceId: string): Promise<Map<string, CopyProgress>> {
  const rows = await connection.rows<{ id: string; progress: CopyProgress }>(
    "SELECT id, progress FROM tidemark.copies JOIN tidemark.exports ON id = export_id WHERE source_id = $1",
    [sourceId],
  );
  return new Map(rows.map(({ id, progress }) => [id, progress]));
}

/** In the caller's transaction. With `anew`, that takes the place of what is stored. */
export async function takeCopyOver(
  loader: Connection,
  exportId: string,
  anew: CopyProgress | null,
): Promise<{ fence: CopyFence; progress: CopyProgress }> {
  const token = randomUUID();
  const { progress } = await loader.row<{ progress: CopyProgress }>(
    anew
      ? `INSERT INTO tidemark.copies VALUES ($1, $2, $3)
         ON CONFLICT (export_id) DO UPDATE SET token = $2, progress = $3 RETURNING progress`
      : "UPDATE tidemark.copies SET token = $2 WHERE export_id = $1 RETURNING progress",
    [exportId, token, ...(anew ? [JSON.stringify(anew)] : [])],
  );
  return { fence: { exportId, token }, progress };
}

/** Commits the transaction that is open on `loader`, unless another slice has begun. */
export async function commitCopyProgress(loader: Connection, fence: CopyFence, progress: CopyProgress): Promise<void> {
  const found = await loader.execute("UPDATE tidemark.copies SET progress = $3 WHERE export_id = $1 AND token = $2", [
    fence.exportId,
    fence.token,
    JSON.stringify(progress),
  ]);
  if (found === 0) throw new Error("Another worker has taken the copy over");
  await loader.execute("COMMIT");
}

export async function forgetCopyProgress(connection: Connection, exportIds: readonly string[]): Promise<void> {
  await connection.execute("DELETE FROM tidemark.copies WHERE export_id = ANY ($1::uuid[])", [exportIds]);
}
