import type { ExistingRows } from "../../domain/source/definition";
import type { PreflightCheck } from "../../domain/views/view";
import { hasRows } from "../../postgres/own-rows";
import { incompatibilities } from "../../schema/diff/compatibility";
import { readDefinition } from "../../schema/read/definition";
import { readTargets } from "../../schema/read/target";
import type { Publication } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import { listOf } from "../wording";
import { check } from "./check";
import type { ExistingTable } from "./destination-tables";

export async function checkFit(
  upstream: Server,
  existing: readonly ExistingTable[],
  publication: Publication | null,
): Promise<PreflightCheck> {
  const columnLists = new Map(publication?.tables.map(({ oid, columns }) => [oid, columns]));
  const originals = await readTargets(
    upstream.connection,
    existing.map(({ table }) => table),
  );
  const problems: string[] = [];
  for (const [at, { table, target }] of existing.entries()) {
    const columnList = columnLists.get(table.oid);
    // Reading a whole definition is slow, so it is kept for a column list, which also decides what is generated.
    const columns = columnList
      ? (await readDefinition(upstream.connection, table.oid, columnList)).columns
      : originals[at]?.columns.map(
          ({ name, type, generated }) => ({ name, type, generated: generated ? "stored" : "no" }) as const,
        );
    const found = columns ? incompatibilities({ columns }, target) : [];
    if (found.length > 0) problems.push(`${table.sqlName} (${found.join(" ")})`);
  }
  return check(
    "destination_mismatch",
    "The tables that the destination already has fit the upstream's.",
    problems.length > 0 && {
      message: `Tables of the destination do not fit the upstream's: ${listOf(problems)}.`,
      fix: "Alter them to match, or drop them there so that Tidemark creates them.",
    },
  );
}

const HANDLING: Record<ExistingRows, string> = {
  refuse: "The destination holds no rows of these tables.",
  merge: "Rows already in the destination will be updated or deleted to match the upstream's.",
  keep: "Rows already in the destination will be kept, and changes streamed on top of them with no copy.",
};

const EXISTING_ROWS_FIX =
  'Set existing_rows to "merge" to make them match the upstream\'s, or to "keep" to stream on top of them ' +
  "with no copy. Or empty those tables.";

const HAS_PAGES_SQL = `
  SELECT FROM (SELECT $1::oid::regclass UNION SELECT relid FROM pg_partition_tree($1::oid)) family (member)
  WHERE pg_relation_size(member) > 0`;

/** Of the `closed` tables, which the role cannot read yet, only the size tells. */
export async function checkExistingRows(
  { connection }: Server,
  { existing, closed }: { existing: readonly ExistingTable[]; closed: ReadonlySet<string> },
  existingRows: ExistingRows,
): Promise<PreflightCheck> {
  const filled: string[] = [];
  const suspect: string[] = [];
  if (existingRows === "refuse")
    for (const { table, target } of existing)
      if (closed.has(table.sqlName)) {
        if (await connection.execute(HAS_PAGES_SQL, [target.oid])) suspect.push(table.sqlName);
      } else if (await hasRows(connection, target)) filled.push(table.sqlName);
  const findings = [
    filled.length > 0 && `The destination already holds rows in ${listOf(filled)}.`,
    suspect.length > 0 && `The destination seems to hold rows in ${listOf(suspect)}, which the role cannot read yet.`,
  ].filter(Boolean);
  return check(
    "existing_rows",
    HANDLING[existingRows],
    findings.length > 0 && {
      level: filled.length > 0 ? "error" : "warning",
      message: findings.join(" "),
      fix: EXISTING_ROWS_FIX,
    },
  );
}
