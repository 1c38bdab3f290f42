/** What a recovery needs of the destination. */
import { parseLsn, type Lsn } from "../../domain/lsn";
import type { Connection } from "../../postgres/connection";
import type { Statement } from "../../postgres/pipeline";
import { commitOf, type Fence, type SourceProgress, type StoredCommit } from "./progress";
import { hasProgressSchema } from "./schema";

export interface RecordedProgress extends Omit<SourceProgress, "fence"> {
  /** The newest position of a table's own. A copy's may lie beyond the stream's. */
  copiedAt: Lsn;
}

/** Reads without taking the source over. Null where the destination has no record of it. */
export async function readRecordedProgress(connection: Connection, sourceId: string): Promise<RecordedProgress | null> {
  if (!(await hasProgressSchema(connection))) return null;
  const [row] = await connection.rows<{
    generation: number;
    position: string;
    commit: StoredCommit | null;
    oids: number[];
    copied: string | null;
  }>(
    `SELECT generation, position, last_commit AS commit, publication_oids AS oids,
       (SELECT greatest((state ->> 'offset')::pg_lsn, (state -> 'copy' ->> 'position')::pg_lsn)
        FROM tidemark.exports WHERE source_id = s.id ORDER BY 1 DESC NULLS LAST LIMIT 1) AS copied
     FROM tidemark.sources s WHERE id = $1`,
    [sourceId],
  );
  if (!row) return null;
  const { generation, commit } = row;
  return {
    generation,
    position: parseLsn(row.position),
    lastCommit: commitOf(commit),
    publicationOids: row.oids,
    copiedAt: parseLsn(row.copied ?? "0/0"),
  };
}

/** Positions repeat from one generation to the next, so an old parked change could be taken for a new one. */
export function discardAllParkedStatement({ sourceId }: Fence): Statement {
  return {
    sql: "DELETE FROM tidemark.parked WHERE export_id IN (SELECT id FROM tidemark.exports WHERE source_id = $1)",
    values: [sourceId],
  };
}
