/**
 * The steps after a merge. A partitioned table gets a rule only once each of its partitions has it, so that rows which are
 * still to be merged are never checked, and each partition's index keeps its own name.
 */
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import { quoteIdentifier, quoteName } from "../../postgres/quote";
import { named, type TableChange } from "../diff/table-change";
import { addChecksSql } from "../read/check-sql";
import type { ColumnDefinition, TableBody } from "../read/definition-types";
import { INDEX_CLAUSE_SQL, INDEX_KIND_SQL, INDEXES_FROM_SQL } from "../read/table-body";
import { presentIndex } from "./alter-rules";
import { optionChangesSql } from "./alter-tuning";
import { holderOf, notNullClause } from "./placeholder-parent";
import {
  addIndexSql,
  alterColumnSql,
  identityOf,
  identitySql,
  ownSequencesSql,
  replicaIdentitySql,
  setDefaultSql,
  supportedChecks,
  supportedOptions,
} from "./table-ddl";

const HAS = {
  notNull: "pg_attribute WHERE attrelid = inhrelid AND attname = $2 AND attnotnull",
  check: "pg_constraint WHERE conrelid = inhrelid AND conname = $2 AND (convalidated OR NOT $3)",
  index: `${INDEXES_FROM_SQL} WHERE i.indrelid = inhrelid AND i.indisvalid AND ${INDEX_KIND_SQL} = $2 AND ${INDEX_CLAUSE_SQL} = $3`,
};

type PartitionsHave = (what: keyof typeof HAS, ...values: unknown[]) => Promise<boolean>;

export async function tightenSql(
  destination: Connection,
  change: TableChange,
  above: readonly TableChange[],
  real: TableBody,
): Promise<string[]> {
  const partitionsHave: PartitionsHave = async (what, ...values) => {
    if (!real.partitionKey) return true;
    const lacking = `SELECT FROM pg_inherits WHERE inhparent = $1 AND NOT EXISTS (SELECT FROM ${HAS[what]}) LIMIT 1`;
    return (await destination.execute(lacking, [real.oid, ...values])) === 0;
  };
  // The user may have partitioned a table that is plain upstream. Then nothing but this reaches its partitions.
  const isReady: PartitionsHave = change.to.partitionKey ? partitionsHave : () => Promise.resolve(true);

  const statements = [];
  for (const column of change.to.columns)
    statements.push(...(await columnSql(change, real, column, isReady, destination.major)));
  return [
    ...statements,
    ...(await rulesSql(change, above, real, isReady, destination.major)),
    ...optionsSql(change, destination.major),
  ];
}

async function columnSql(
  change: TableChange,
  real: TableBody,
  column: ColumnDefinition,
  isReady: PartitionsHave,
  major: number,
): Promise<string[]> {
  const present = named(real.columns, column.name);
  if (!present) return [];
  const isRemade = change.isRemade(column);
  const statements = [];
  if (isRemade || change.hasNewExpression(column)) statements.push(...setDefaultSql(real, column));

  const lacksNotNull = column.notNull && !present.notNull && (isRemade || change.differs(column, "notNull"));
  const getsNotNull = lacksNotNull && (await isReady("notNull", column.name));
  if (getsNotNull) statements.push(setNotNullSql(real, column, major));

  const identity = change.differs(column, "identity") ? identityOf(change.to, column, major) : null;
  if (identity && present.identity) {
    const clauses = [`GENERATED ${identity.always ? "ALWAYS" : "BY DEFAULT"}`, ...identity.options];
    statements.push(alterColumnSql(real, column, clauses.map((clause) => `SET ${clause}`).join(" ")));
  } else if (identity && (present.notNull || getsNotNull))
    statements.push(alterColumnSql(real, column, `ADD ${identitySql(identity)}`));

  if (change.differs(column, "ownedSequences")) statements.push(...ownSequencesSql(real, column));
  return statements;
}

function setNotNullSql(real: TableBody, column: ColumnDefinition, major: number): string {
  const holder = holderOf(real, column.inheritedNotNull);
  if (holder === real || !supports(major, "notNullConstraints")) return alterColumnSql(real, column, "SET NOT NULL");
  return `ALTER TABLE ${quoteName(holder)} ADD ${notNullClause(real, column)} ${quoteIdentifier(column.name)}`;
}

async function rulesSql(
  change: TableChange,
  above: readonly TableChange[],
  real: TableBody,
  isReady: PartitionsHave,
  major: number,
): Promise<string[]> {
  const { from, to } = change;
  const statements = [];
  for (const check of supportedChecks(to, major)) {
    const present = named(real.checks, check.name);
    const isDue = present
      ? check.validated && !present.validated && !change.earlierRule(from.checks, check)?.validated
      : change.isDue(from.checks, check);
    if (!isDue || !(await isReady("check", check.name, check.validated))) continue;
    const holder = holderOf(real, (present ?? check).inherited);
    if (present) statements.push(`ALTER TABLE ${quoteName(holder)} VALIDATE CONSTRAINT ${quoteIdentifier(check.name)}`);
    else statements.push(...addChecksSql(holder, [check]));
  }

  const identityIndexMayBeNew =
    to.replicaIdentity.startsWith("USING") && to.indexes.some((index) => change.isIndexDue(index, above));
  let hasAllIndexes = true;
  for (const index of to.indexes) {
    if (presentIndex(real, index) || !change.isIndexDue(index, above)) continue;
    if (!index.adoptable || (await isReady("index", index.kind, index.clause)))
      statements.push(...addIndexSql(real, index));
    else hasAllIndexes = false;
  }
  if (hasAllIndexes && (identityIndexMayBeNew || from.replicaIdentity !== to.replicaIdentity))
    statements.push(replicaIdentitySql(to));
  return statements;
}

export function optionsSql({ from, to }: TableChange, major: number): string[] {
  return optionChangesSql(`ALTER TABLE ${quoteName(to)}`, supportedOptions(from, major), supportedOptions(to, major));
}
