import { KEYS_PER_TABLE_MAX } from "../../../domain/jobs/differing-keys";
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
import { nextStepSize, sliceTimingOf } from "../../snapshot/slice-timing";
import type { AlignedTable, AlignedSnapshots } from "./aligned-snapshots";
import { findLacking } from "./archive";
import { compareTotals, findDifferingKeys, readKeys, type Comparison } from "./checksums";
import { findBound, hasSameOrder, inKeyRange, mayHaveNullKeys, type KeyBound } from "./key-ranges";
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

/** What the ranges of a table have come to so far. */
export interface Tally {
  /** The ranges end here. Null before the first. */
  after: KeyBound | null;
  rangeRows: number;
  equal: boolean;
  upstreamRows: number;
  destinationRows: number;
  keys: DifferingKey[];
}

/** How one table is compared, over as many snapshots as that takes. */
export interface Course {
  /** `whole` takes one snapshot, and `exempt` may keep it past its limit. */
  way: "whole" | "ranges" | "exempt";
  tally: Tally;
}

const FIRST_RANGE_ROWS = 1000;
/** The next rows may be far wider, or not in memory. */
const RANGE_ROWS_MAX = 1_000_000;

export function newCourse(way: Course["way"]): Course {
  return {
    way,
    tally: { after: null, rangeRows: FIRST_RANGE_ROWS, equal: true, upstreamRows: 0, destinationRows: 0, keys: [] },
  };
}

export interface TableOrder {
  shared: SharedSnapshot;
  aligned: AlignedSnapshots;
  /** Aborted when the comparison blocks somebody upstream, or the snapshot has reached its limit. */
  controller: AbortController;
  /** Changed after each range. */
  course: Course;
  /** Asked once the table is known to differ. */
  wantsKeys(): boolean;
}

async function addRows(comparison: Comparison, { baseline }: AlignedTable, order: TableOrder): Promise<Tally> {
  const { tally } = order.course;
  const totals = await compareTotals(comparison);
  const lacking = !totals.equal && baseline.mapping.keepsDeleted ? await findLacking(comparison) : null;
  const equal = totals.equal || lacking?.length === 0;
  const findKeys = (): Promise<DifferingKey[]> =>
    lacking ? readKeys(comparison, lacking) : findDifferingKeys(comparison, totals);
  const wantsKeys = (): boolean =>
    tally.equal ? order.wantsKeys() : tally.keys.length > 0 && tally.keys.length < KEYS_PER_TABLE_MAX;
  return {
    ...tally,
    equal: tally.equal && equal,
    upstreamRows: tally.upstreamRows + totals.upstreamRows,
    destinationRows: tally.destinationRows + totals.destinationRows,
    keys: [...tally.keys, ...(!equal && wantsKeys() ? await findKeys() : [])].slice(0, KEYS_PER_TABLE_MAX),
  };
}

/** Null where the snapshot has grown old first, or the table is to be compared in another way. */
async function addRanges(comparison: Comparison, standing: AlignedTable, order: TableOrder): Promise<Tally | null> {
  const { shared, course } = order;
  const giveUp = (): null => {
    Object.assign(course, newCourse("exempt"));
    return null;
  };
  if (await mayHaveNullKeys(comparison)) return giveUp();
  do {
    const [startedAtMs, { after, rangeRows }] = [performance.now(), course.tally];
    // A range that is cut off is tried again with fewer rows.
    course.tally = { ...course.tally, rangeRows: Math.ceil(rangeRows / 2) };
    const upTo = await findBound(comparison, after, rangeRows);
    const tally = await addRows(inKeyRange(comparison, after, upTo), standing, order);
    if (course.tally.equal && !tally.equal && !(await hasSameOrder(comparison))) return giveUp();
    if (upTo === null) return tally;
    const next = nextStepSize(rangeRows, performance.now() - startedAtMs, sliceTimingOf(shared.session.definition));
    course.tally = { ...tally, after: upTo, rangeRows: Math.min(RANGE_ROWS_MAX, next) };
  } while (!shared.ending.aborted);
  return null;
}

/** Gives null where the table needs another snapshot. */
export function compareTable(standing: AlignedTable, order: TableOrder): Promise<TableVerification | null> {
  const { shared, aligned, controller, course } = order;
  if (course.way === "exempt") shared.exemptFromLimit(controller);
  return shared.read(controller, (reader) =>
    shared.session.connections.loaders.use(controller.signal, async (copy) => {
      await enterSnapshot(copy, { name: aligned.destinationSnapshot, consistentPoint: aligned.position });
      const comparison = await describeComparison(shared, standing, reader, copy);
      const tally = await (course.way === "ranges" ? addRanges : addRows)(comparison, standing, order);
      await copy.execute("COMMIT");
      return (
        tally && {
          table: standing.table.name,
          equal: tally.equal,
          upstream_rows: tally.upstreamRows,
          destination_rows: tally.destinationRows,
          offset: formatLsn(aligned.position),
          append_only: standing.baseline.appendOnly,
          differing_keys: tally.keys,
          error: null,
        }
      );
    }),
  );
}
