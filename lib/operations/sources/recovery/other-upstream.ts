/** What a recovery onto another database than the one that was replicated would do to the copy. */
import type { SourceRules } from "../../../domain/source/rules";
import { parseSqlName, showName } from "../../../domain/sql-text";
import type { OtherUpstream } from "../../../domain/views/standby-view";
import type { Connection } from "../../../postgres/connection";
import { ownRowsOf } from "../../../postgres/own-rows";
import { databaseErrorOf } from "../../../postgres/sqlstate";
import { listTables } from "../../../schema/read/tables";
import { claimedName } from "../../tables/claims";
import type { Server } from "../connections/request-connections";

const TABLES_COUNTED_MAX = 200;
const ROWS_COUNTED_MAX = 100_000;
const TABLES_LISTED_MAX = 100;

interface RowCounts {
  byTable: Map<string, number>;
  isEstimate: boolean;
}

/** A database that was just restored has no statistics, so tables are counted as far as that is quick. */
async function countRows(
  connection: Connection,
  names: ReadonlySet<string>,
  nameThere: (sqlName: string) => string,
): Promise<RowCounts> {
  const counts: RowCounts = { byTable: new Map(), isEstimate: false };
  const tables = new Map((await listTables(connection)).map((table) => [showName(table), table]));
  for (const name of names) {
    const table = tables.get(nameThere(name));
    if (!table) continue;
    const sql = `SELECT count(*)::int AS rows FROM (SELECT FROM ${ownRowsOf(table)} LIMIT ${ROWS_COUNTED_MAX}) counted`;
    const counted =
      counts.byTable.size < TABLES_COUNTED_MAX &&
      (await connection.row<{ rows: number }>(sql).catch((error: unknown) => {
        if (databaseErrorOf(error)) return null;
        throw error;
      }));
    const rows = counted ? counted.rows : 0;
    const isExact = Boolean(counted) && rows < ROWS_COUNTED_MAX;
    counts.byTable.set(name, isExact ? rows : Math.max(rows, table.estimatedRows));
    counts.isEstimate ||= !isExact;
  }
  return counts;
}

export async function describeOtherUpstream(
  kind: OtherUpstream["kind"],
  upstream: Server,
  destination: Server,
  names: ReadonlySet<string>,
  rules: SourceRules,
): Promise<OtherUpstream> {
  const [up, down] = await Promise.all([
    countRows(upstream.connection, names, (name) => showName(parseSqlName(name))),
    countRows(destination.connection, names, (name) => claimedName(rules, name)),
  ]);
  const total = ({ byTable }: RowCounts): number => [...byTable.values()].reduce((sum, rows) => sum + rows, 0);
  const lossOf = (table: string): number => (down.byTable.get(table) ?? 0) - (up.byTable.get(table) ?? 0);
  return {
    kind,
    database: upstream.endpoint.database,
    upstream_rows: total(up),
    destination_rows: total(down),
    is_estimate: up.isEstimate || down.isEstimate,
    tables: [...names]
      .sort((a, b) => lossOf(b) - lossOf(a))
      .slice(0, TABLES_LISTED_MAX)
      .map((table) => ({
        table,
        upstream_rows: up.byTable.get(table) ?? null,
        destination_rows: down.byTable.get(table) ?? null,
      })),
  };
}

export function describeRows({ database, upstream_rows, destination_rows, is_estimate }: OtherUpstream): string {
  const about = is_estimate ? "about " : "";
  return `The source's tables have ${about}${upstream_rows} rows in the database ${database}, and ${about}${destination_rows} in the destination.`;
}
