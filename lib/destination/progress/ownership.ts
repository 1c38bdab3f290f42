import type { Connection } from "../../postgres/connection";
import type { QualifiedName } from "../../postgres/quote";
import { withTrueName } from "./ascii";
import { hasProgressSchema } from "./schema";

export interface OwnedTable extends QualifiedName {
  sourceId: string;
  sourceName: string;
  exportId: string;
  /** Its rows are there. Until then it has only been chosen. */
  loaded: boolean;
}

export async function listOwnedTables(connection: Connection): Promise<OwnedTable[]> {
  if (!(await hasProgressSchema(connection))) return [];
  const rows = await connection.rows<OwnedTable>(
    `SELECT s.id AS "sourceId", s.name AS "sourceName", e.id AS "exportId", e.schema_name AS schema,
       e.table_name AS name, e.loaded
     FROM tidemark.exports e JOIN tidemark.sources s ON s.id = e.source_id
     WHERE e.loaded OR e.state ->> 'status' <> 'failed'`,
  );
  return rows.map(withTrueName);
}
