import type { ExistingRows } from "../../domain/source/definition";
import type { SourceRules } from "../../domain/source/rules";
import { showName } from "../../domain/sql-text";
import type { PreflightCheck } from "../../domain/views/view";
import { hasRows } from "../../postgres/own-rows";
import { changesNames, readNaming } from "../../rules/naming";
import { incompatibilities } from "../../schema/diff/compatibility";
import { readTargets } from "../../schema/read/target";
import type { Publication } from "../../schema/read/types";
import { readProjection } from "../rules/projection";
import type { Server } from "../sources/connections/request-connections";
import { listOf } from "../wording";
import { check } from "./check";
import type { ExistingTable } from "./destination-tables";

export async function checkFit(
  upstream: Server,
  existing: readonly ExistingTable[],
  publication: Publication | null,
  rules: SourceRules,
): Promise<PreflightCheck> {
  const naming = await readNaming(upstream.connection, rules);
  const columnLists = new Map(publication?.tables.map(({ oid, columns }) => [oid, columns]));
  const originals = await readTargets(
    upstream.connection,
    existing.map(({ table }) => table),
  );
  const problems: string[] = [];
  for (const [at, { table, target }] of existing.entries()) {
    const published = columnLists.get(table.oid);
    // Reading a whole definition is slow, so it is kept for rules and column lists, which also decide what is generated.
    const columns =
      published || rules.bound.length > 0 || changesNames(naming)
        ? (await readProjection(upstream.connection, rules, naming, { oid: table.oid, published })).destination.columns
        : originals[at]?.columns.map(
            ({ name, type, generated }) => ({ name, type, generated: generated ? "stored" : "no" }) as const,
          );
    const found = columns ? incompatibilities({ columns }, target) : [];
    if (found.length > 0) problems.push(`${showName(target)} (${found.join(" ")})`);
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
  merge: "The destination's rows will be deleted where the upstream lacks them, and overwritten where they differ.",
  keep: "Rows already in the destination will be kept, and changes streamed on top of them with no copy.",
};

const EXISTING_ROWS_FIX =
  'Set existing_rows to "merge" to make them match the upstream\'s, or to "keep" to stream on top of them ' +
  "with no copy. Or empty those tables.";

const RULED_ROWS_FIX =
  'Rows cannot be kept in a table whose rule has a where or columns. Set existing_rows to "merge", or empty it.';

const HAS_PAGES_SQL = `
  SELECT FROM (SELECT $1::oid::regclass UNION SELECT relid FROM pg_partition_tree($1::oid)) family (member)
  WHERE pg_relation_size(member) > 0`;

/** Of the `closed` tables, which the role cannot read yet, only the size tells. */
export async function checkExistingRows(
  { connection }: Server,
  { existing, closed }: { existing: readonly ExistingTable[]; closed: ReadonlySet<string> },
  existingRows: ExistingRows,
  /** By OID, those whose rule keeps something out. Rows that are there may not be under that rule, and so cannot be kept. */
  hiding: ReadonlySet<number>,
): Promise<PreflightCheck> {
  const filled: string[] = [];
  const suspect: string[] = [];
  for (const { table, target } of existing) {
    const name = showName(target);
    if (existingRows === "keep" && !hiding.has(table.oid)) continue;
    if (!closed.has(name) && (await hasRows(connection, target))) filled.push(name);
    if (closed.has(name) && (await connection.execute(HAS_PAGES_SQL, [target.oid]))) suspect.push(name);
  }
  if (existingRows === "merge") {
    const merged = [...filled, ...suspect];
    if (merged.length === 0) return check("existing_rows", HANDLING.refuse);
    return { ...check("existing_rows", `${HANDLING.merge} It has rows in ${listOf(merged)}.`), notable: true };
  }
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
      fix: existingRows === "keep" ? RULED_ROWS_FIX : EXISTING_ROWS_FIX,
    },
  );
}
