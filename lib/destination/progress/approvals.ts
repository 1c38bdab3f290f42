/** Schema changes that wait for approval. Like the tables that they are about, they are kept in the destination. */
import type { SchemaChangeView, TableChangeView } from "../../domain/views/schema-change-view";
import { byTableName } from "../../domain/views/table-order";
import type { Plan } from "../../export/states";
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

function viewOf({ table, changes, ddl, refreshReason }: Plan): TableChangeView {
  if (refreshReason === null) return { table, changes, ddl, method: "in_place" };
  return { table, changes: [...changes, `The table is refreshed because ${refreshReason}.`], ddl, method: "refresh" };
}

export async function readAwaitedChanges(connection: Connection, sourceId: string): Promise<SchemaChangeView[]> {
  if (!(await hasProgressSchema(connection))) return [];
  const rows = await connection.rows<{ id: string; plans: string }>(
    `SELECT awaited ->> 'approvalId' AS id, json_agg(awaited -> 'plan')::text AS plans
     FROM tidemark.exports, LATERAL (SELECT state -> 'state' AS awaited) s
     WHERE source_id = $1 AND awaited ->> 'name' = 'awaiting_approval'
       AND awaited ->> 'approvalId' NOT IN (SELECT id FROM tidemark.approvals WHERE source_id = $1)
     GROUP BY 1 ORDER BY min(table_name)`,
    [sourceId],
  );
  return rows.map(({ id, plans }) => ({
    id,
    tables: (JSON.parse(fromAscii(plans)) as Plan[]).map(viewOf).sort(byTableName),
  }));
}
