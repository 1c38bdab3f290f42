import { supports } from "../../postgres/features";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";
import { addChecksSql } from "../read/check-sql";
import type { CheckDefinition, ColumnDefinition, IndexDefinition, TableBody } from "../read/definition-types";

// In each of these, `major` is the destination's version.

const NAME_BYTES_MAX = 63;
const OPTIONS_SINCE_18 = /^(toast\.)?vacuum_max_eager_freeze_failure_rate=/;

export function alterColumnSql(table: QualifiedName, column: { name: string }, clause: string, only = ""): string {
  return ["ALTER TABLE", only, quoteName(table), "ALTER", quoteIdentifier(column.name), clause]
    .filter(Boolean)
    .join(" ");
}

export function typeSql({ type, collation }: ColumnDefinition): string {
  return collation ? `${type} COLLATE ${collation}` : type;
}

/** Name, type and generation: what a column has from the start. */
export function bareColumnSql(column: ColumnDefinition): string {
  const generation =
    column.generated === "no" ? "" : ` GENERATED ALWAYS AS (${String(column.expression)}) ${column.generated}`;
  return `${quoteIdentifier(column.name)} ${typeSql(column)}${generation}`;
}

export function defaultOf(column: ColumnDefinition): string | null {
  return column.generated === "no" ? column.expression : null;
}

export function identityOf(table: TableBody, column: ColumnDefinition, major: number): ColumnDefinition["identity"] {
  // From 17 on a partition shares its parent's identity, and cannot be attached with one of its own.
  return table.partitionOf && supports(major, "partitionIdentities") ? null : column.identity;
}

export function identitySql({ always, sequence, options }: NonNullable<ColumnDefinition["identity"]>): string {
  return `GENERATED ${always ? "ALWAYS" : "BY DEFAULT"} AS IDENTITY (SEQUENCE NAME ${quoteName(sequence)} ${options.join(" ")})`;
}

/** The upstream's name for it, or else the one that pg_dump takes for no name. Null where the server would shorten that. */
export function notNullName(table: QualifiedName, column: ColumnDefinition): string | null {
  const name = column.notNullConstraint?.name ?? `${table.name}_${column.name}_not_null`;
  return Buffer.byteLength(name) > NAME_BYTES_MAX ? null : name;
}

function columnSql(table: TableBody, column: ColumnDefinition, major: number): string {
  const parts = [bareColumnSql(column)];
  const expression = defaultOf(column);
  const identity = identityOf(table, column, major);
  const constraint = supports(major, "notNullConstraints") ? column.notNullConstraint : null;
  if (expression && !column.lateDefault) parts.push(`DEFAULT (${expression})`);
  if (constraint) parts.push(`CONSTRAINT ${quoteIdentifier(constraint.name)}`);
  if (column.notNull) parts.push(constraint?.noInherit ? "NOT NULL NO INHERIT" : "NOT NULL");
  if (identity) parts.push(identitySql(identity));
  return parts.join(" ");
}

export function supportedOptions(table: TableBody, major: number): string[] {
  return table.options.filter((option) => supports(major, "vacuumOptionsOf18") || !OPTIONS_SINCE_18.test(option));
}

export function supportedChecks(table: TableBody, major: number): CheckDefinition[] {
  return table.checks.filter((check) => supports(major, "notNullConstraints") || !check.needs18);
}

export function isTuningKnown(clause: string, major: number): boolean {
  return supports(major, "columnCompression") || !clause.startsWith("SET COMPRESSION");
}

export function tuningSql(table: QualifiedName, column: ColumnDefinition, major: number): string[] {
  return column.tuning
    .filter((clause) => isTuningKnown(clause, major))
    .map((clause) => alterColumnSql(table, column, clause, "ONLY"));
}

export function storageSql(table: TableBody, major: number): string {
  const options = supportedOptions(table, major);
  return options.length > 0 ? `WITH (${options.join(", ")})` : "";
}

export function createTableSql(table: TableBody, major: number): string[] {
  const create = [
    `CREATE TABLE ${quoteName(table)} (${table.columns.map((column) => columnSql(table, column, major)).join(", ")})`,
    table.partitionKey && `PARTITION BY ${table.partitionKey}`,
    storageSql(table, major),
  ];
  return [create.filter(Boolean).join(" "), ...table.columns.flatMap((column) => tuningSql(table, column, major))];
}

export function isConstraint(index: IndexDefinition): boolean {
  return index.kind !== "index" && index.kind !== "unique index";
}

/** The index of a partitioned table cannot be given its parameters afterwards. */
function constraintClause({ kind, clause, options }: IndexDefinition): string {
  if (options.length === 0 || kind === "exclusion constraint") return clause;
  return clause.replace(/( DEFERRABLE)?( INITIALLY DEFERRED)?$/, (timing) => ` WITH (${options.join(", ")})${timing}`);
}

export function addIndexSql(table: QualifiedName, index: IndexDefinition): string[] {
  const name = quoteIdentifier(index.name);
  const alter = `ALTER TABLE ${quoteName(table)}`;
  if (index.parentIndex !== null && !index.adoptable) return [];
  return [
    isConstraint(index)
      ? `${alter} ADD CONSTRAINT ${name} ${constraintClause(index)}`
      : `CREATE ${index.kind.toUpperCase()} ${name} ON ${quoteName(table)} ${index.clause}`,
    ...index.statistics.map((clause) => `ALTER INDEX ${quoteName({ ...table, name: index.name })} ${clause}`),
    ...(index.clustered ? [`${alter} CLUSTER ON ${name}`] : []),
  ];
}

export function setDefaultSql(table: QualifiedName, column: ColumnDefinition): string[] {
  const expression = defaultOf(column);
  return expression ? [alterColumnSql(table, column, `SET DEFAULT (${expression})`, "ONLY")] : [];
}

export function ownSequencesSql(table: QualifiedName, column: ColumnDefinition): string[] {
  const owner = `${quoteName(table)}.${quoteIdentifier(column.name)}`;
  return column.ownedSequences.map((sequence) => `ALTER SEQUENCE ${quoteName(sequence)} OWNED BY ${owner}`);
}

export function replicaIdentitySql(table: TableBody): string {
  return `ALTER TABLE ${quoteName(table)} REPLICA IDENTITY ${table.replicaIdentity}`;
}

/** All that is left to do to the table itself once it has its rows. */
export function finishTableSql(table: TableBody, major: number, placeholder?: QualifiedName): string[] {
  const checks = supportedChecks(table, major);
  const inherited = placeholder ? checks.filter((check) => check.inherited) : [];
  return [
    ...table.columns.filter((column) => column.lateDefault).flatMap((column) => setDefaultSql(table, column)),
    ...addChecksSql(
      table,
      checks.filter((check) => !inherited.includes(check)),
    ),
    ...addChecksSql(placeholder ?? table, inherited),
    ...table.indexes.flatMap((index) => addIndexSql(table, index)),
    ...(table.replicaIdentity === "DEFAULT" ? [] : [replicaIdentitySql(table)]),
    ...table.columns.flatMap((column) => ownSequencesSql(table, column)),
  ];
}
