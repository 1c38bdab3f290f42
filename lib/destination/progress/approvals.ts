/** Schema changes that wait for approval. Like the tables that they are about, they are kept in the destination. */
import type { SchemaChangeView } from "../../domain/views/schema-change-view";
import type { Connection } from "../../postgres/connection";
import { fromAscii } from "./ascii";
import { hasProgressSchema } from "./schema";

export async function readApprovals(connection: Connection, sourceId: string): Promise<Set<string>> {
  const rows = await connection.rows<{ id: string }>("SELECT id FROM tidemark.approvals WHERE source_id = $1", [
    sourceId,
  ]);
  return new Set(rows.map(({ id }) => id));
}

export async function saveApproval(connection: Connection, sourceId: string, id: string): Promise<void> {
  await connection.execute("INSERT INTO tidemark.approvals VALUES ($1, $2) ON CONFLICT DO NOTHING", [sourceId, id]);
}

export async function readAwaitedChanges(connection: Connection, sourceId: string): Promise<SchemaChangeView[]> {
  if (!(await hasProgressSchema(connection))) return [];
  const rows = await connection.rows<{ id: string; tables: string }>(
    `SELECT proposal ->> 'id' AS id, json_agg(proposal -> 'change' ORDER BY schema_name, table_name)::text AS tables
     FROM tidemark.exports, LATERAL (SELECT state -> 'proposal' AS proposal) p
     WHERE source_id = $1 AND state ->> 'status' = 'held' AND proposal ->> 'id' IS NOT NULL
       AND proposal ->> 'id' NOT IN (SELECT id FROM tidemark.approvals WHERE source_id = $1)
     GROUP BY 1 ORDER BY min(table_name)`,
    [sourceId],
  );
  return rows.map(({ id, tables }) => ({ id, tables: JSON.parse(fromAscii(tables)) as SchemaChangeView["tables"] }));
}
