import type { DifferingKey, TableVerification } from "../../../domain/jobs/verify";
import { formatLsn } from "../../../domain/lsn";
import { TransientError } from "../../../domain/problem";
import type { Connection } from "../../../postgres/connection";
import { ownRowsOf } from "../../../postgres/own-rows";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../../postgres/quote";
import { lendMaskKey, maskedSql } from "../../../rules/mask";
import { rowAffectingChanges } from "../../../schema/diff/compare";
import { findNamingValues } from "../../../schema/read/named-objects";
import { isSameMembership } from "../../../upstream/publishing/publications";
import { enterReadingPath } from "../../../upstream/reading-path";
import { enterSnapshot, lockUnchangedTable } from "../../../upstream/snapshot";
import { readRowFilterOf } from "../../ledger/rules";
import type { SharedSnapshot } from "../../snapshot/shared-snapshot";
import type { AlignedTable, AlignedSnapshots } from "./aligned-snapshots";
import { findLacking } from "./archive";
import { compareTotals, findDifferingKeys, readKeys, type Comparison } from "./checksums";
import { findByteOrderedColumns, findLongColumns } from "./row-image";

function changedMeanwhile(): TransientError {
  return new TransientError({
    code: "table_changed",
    message: "The table was altered or emptied while it was being compared.",
    hint: "Verify it again.",
  });
}

/** TRUNCATE and rewrites are not bound by snapshots, and would make the table read as empty. Gives what follows FROM. */
async function lockDestinationTable(connection: Connection, table: QualifiedName): Promise<string> {
  await connection.execute(`LOCK TABLE ${quoteName(table)} IN ACCESS SHARE MODE`);
  const [found] = await connection.rows<{ partitioned: boolean; rewritten: boolean }>(
    `SELECT relkind = 'p' AS partitioned, EXISTS (
       SELECT FROM pg_class heap WHERE heap.oid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)))
         AND heap.relkind = 'r' AND heap.relfilenode <> pg_relation_filenode(heap.oid)) AS rewritten
     FROM pg_class c WHERE oid = $1::regclass`,
    [quoteName(table)],
  );
  if (!found || found.rewritten) throw changedMeanwhile();
  return ownRowsOf({ ...table, partitioned: found.partitioned });
}

async function encodingOf(connection: Connection): Promise<string> {
  return (await connection.row<{ server_encoding: string }>("SHOW server_encoding")).server_encoding;
}

async function describeComparison(
  shared: SharedSnapshot,
  { table, baseline }: AlignedTable,
  reader: Connection,
  copy: Connection,
): Promise<Comparison> {
  const { oid } = baseline.shape;
  const shape = await lockUnchangedTable(reader, oid, (read) => shared.session.connections.catalog(read));
  const membership = shared.membershipOf(table);
  if (!isSameMembership(baseline.membership, membership) || rowAffectingChanges(baseline.shape, shape).length > 0)
    throw changedMeanwhile();
  const rowFilter = await readRowFilterOf(shared.session, reader, baseline);
  await lendMaskKey(reader, baseline.restriction, shared.session.worker.assignment.maskKey);
  const relation = await lockDestinationTable(copy, baseline.destination);
  const { columns, searchPath } = baseline.definition;

  // A virtual column holds nothing: it is computed from those that are compared.
  const { columns: mapped } = baseline.mapping;
  const compared = columns.flatMap(({ name, generated }) => (generated !== "virtual" && mapped.has(name) ? name : []));
  const hasKey = shape.keyColumns.length > 0 && shape.keyColumns.every((key) => compared.includes(key));
  const sameEncoding = (await encodingOf(reader)) === (await encodingOf(copy));
  const comparison: Comparison = {
    upstream: {
      connection: reader,
      relation: ownRowsOf({ ...shape, partitioned: shape.leaves !== null }),
      rowFilter,
      sqlOf: (name) => maskedSql(baseline.restriction, name),
    },
    destination: {
      connection: copy,
      relation,
      rowFilter: null,
      sqlOf: (name) => quoteIdentifier(mapped.get(name) ?? name),
    },
    columns: compared,
    keyColumns: hasKey ? shape.keyColumns : compared,
    forms: new Map([
      ...(await findLongColumns(reader, oid)),
      ...(sameEncoding ? [] : await findByteOrderedColumns(reader, oid)),
    ]),
  };
  const namesObjects = (await findNamingValues(reader, oid)).length > 0;
  for (const side of [comparison.upstream, comparison.destination])
    await enterReadingPath(side.connection, { ...side, searchPath, namesObjects });
  return comparison;
}

export interface TableOrder {
  shared: SharedSnapshot;
  aligned: AlignedSnapshots;
  /** Aborted when the comparison blocks somebody upstream. */
  controller: AbortController;
  /** Asked once the table is known to differ. */
  wantsKeys(): boolean;
}

export function compareTable(standing: AlignedTable, order: TableOrder): Promise<TableVerification> {
  const { shared, aligned, controller } = order;
  return shared.read(controller, (reader) =>
    shared.session.connections.loaders.use(controller.signal, async (copy) => {
      await enterSnapshot(copy, { name: aligned.destinationSnapshot, consistentPoint: aligned.position });
      const comparison = await describeComparison(shared, standing, reader, copy);
      const totals = await compareTotals(comparison);
      const lacking = !totals.equal && standing.baseline.mapping.keepsDeleted ? await findLacking(comparison) : null;
      const equal = totals.equal || lacking?.length === 0;
      const findKeys = (): Promise<DifferingKey[]> =>
        lacking ? readKeys(comparison, lacking) : findDifferingKeys(comparison, totals);
      const keys = !equal && order.wantsKeys() ? await findKeys() : [];
      await copy.execute("COMMIT");
      return {
        table: standing.table.name,
        equal,
        upstream_rows: totals.upstreamRows,
        destination_rows: totals.destinationRows,
        offset: formatLsn(aligned.position),
        append_only: standing.baseline.appendOnly,
        differing_keys: keys,
        error: null,
      };
    }),
  );
}
