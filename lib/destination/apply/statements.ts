/**
 * The SQL that writes a set of rows. Values travel as one `text[]` for each column, seen in SQL as the rows of `v`.
 * It runs under the upstream's search path: see `postgres/surroundings.ts`.
 */
import { PackedRows, type Rows } from "../../pgoutput/packed-rows";
import { ownRowsOf } from "../../postgres/own-rows";
import type { Statement } from "../../postgres/pipeline";
import { quoteIdentifier, quoteIdentifiers, quoteName, type QualifiedName } from "../../postgres/quote";
import type { KeylessEffect } from "./compact";
import { encodeCopyText, encodeTextArrays } from "./encode";
import type { PlannedColumn, TablePlan } from "./table-plan";

/** Rows to write over stored ones. All leave the same columns unchanged. */
export interface Overwrite {
  rows: Rows;
  /** The keys under which they are stored, where those are not their own. */
  movedFrom: Rows | null;
  unchanged: readonly number[];
}

interface Bound {
  column: PlannedColumn;
  /** The bound value, in the column's type. */
  value: string;
  /** The parameter with all of its values. */
  array: string;
  hasNull: boolean;
}

/** Collects a statement's parameters. */
class Values {
  private readonly parameters: (Buffer | string)[] = [];
  private readonly outputs: string[] = [];

  constructor(private readonly rowCount: number) {}

  bind(rows: Rows, columns: readonly PlannedColumn[]): Bound[] {
    const arrays = encodeTextArrays(
      rows,
      columns.map(({ index }) => index),
    );
    return columns.map((column, place) => {
      const text = this.add(arrays[place]?.bytes ?? "", "text");
      // The cast from text to regclass takes only names, where its input function also takes "-" and numbers.
      const value = column.baseType === "regclass" ? `regclassin(textout(${text}))` : `${text}::${column.baseType}`;
      return { column, value, array: `$${this.parameters.length}::text[]`, hasNull: arrays[place]?.hasNull ?? true };
    });
  }

  add(array: Buffer | string, elementType: string): string {
    const number = this.parameters.push(array);
    const parameter = `$${number}::${elementType}[]`;
    // A lone row is read without unnest, so that a statement that repeats can keep its plan.
    this.outputs.push(`${this.rowCount === 1 ? `(${parameter})[1]` : `pg_catalog.unnest(${parameter})`} AS c${number}`);
    return `v.c${number}`;
  }

  get table(): string {
    return `(SELECT ${this.outputs.join(", ")}) v`;
  }

  /** One row is found by an enforced key in the same way, whichever it is. */
  statement(sql: string, byEnforcedKey = false): Statement {
    return { sql, values: this.parameters, isKept: byEnforcedKey && this.rowCount === 1 };
  }
}

function stored({ name }: { name: string }): string {
  return `t.${quoteIdentifier(name)}`;
}

/** Rows compared by how they print, which every type can do and which tells NULL from anything else. */
function image(values: readonly string[]): string {
  return `ROW(${values.join(", ")})::text COLLATE "C"`;
}

function isEqual({ column, value }: Bound): string {
  if (column.equals === undefined) return `${image([stored(column)])} = ${image([value])}`;
  return `${stored(column)}::${column.baseType} ${column.equals} ${value}`;
}

function allEqual(bound: readonly Bound[]): string {
  return bound.map(isEqual).join(" AND ");
}

export function copyInSql(table: QualifiedName, columns: readonly string[], options: string): string {
  return `COPY ${quoteName(table)} ${columns.length > 0 ? `(${quoteIdentifiers(columns)}) ` : ""}FROM STDIN (${options})`;
}

/** Makes an UPDATE, a DELETE or a SELECT fail unless it finds so many rows. */
export function finding(rows: number, statement: Statement): Statement {
  const found = statement.sql.startsWith("SELECT") ? statement.sql : `${statement.sql} RETURNING 1`;
  return {
    ...statement,
    sql: `WITH found AS (${found}) SELECT pg_catalog.concat('Tidemark found rows: ', n)::pg_catalog.bool
      FROM (SELECT pg_catalog.count(*) FROM found) counted (n) WHERE n OPERATOR(pg_catalog.<>) ${rows}`,
  };
}

/** Has the session parse the functions in the table's indexes, which it then remembers. */
export function planOnce({ target }: TablePlan): Statement {
  return { sql: `SELECT FROM ${ownRowsOf(target)} LIMIT 0` };
}

export function emptyTable({ target }: TablePlan): Statement {
  return { sql: "SELECT tidemark.empty_table($1::text::regclass)", values: [quoteName(target)] };
}

export function insertRows({ target, written }: TablePlan, rows: Rows): Statement {
  const [names, indexes] = [written.map(({ name }) => name), written.map(({ index }) => index)];
  return { sql: copyInSql(target, names, "FORMAT text"), copyData: encodeCopyText(rows, indexes), isKept: true };
}

/** Inserts the rows whose keys the table lacks. */
export function insertMissingRows({ target, written, key }: TablePlan, rows: Rows): Statement {
  const values = new Values(rows.length);
  const [row, match] = [values.bind(rows, written), allEqual(values.bind(rows, key))];
  return values.statement(
    `INSERT INTO ${quoteName(target)} (${quoteIdentifiers(written.map(({ name }) => name))}) OVERRIDING SYSTEM VALUE
     SELECT ${row.map(({ value }) => value).join(", ")} FROM ${values.table}
     WHERE NOT EXISTS (SELECT FROM ${ownRowsOf(target)} t WHERE ${match})`,
  );
}

/** With `sparing`, each key leaves alone the row that its partner there names. */
export function deleteRows({ target, key, keyIsEnforced }: TablePlan, keys: Rows, sparing?: Rows): Statement {
  const values = new Values(keys.length);
  const match = allEqual(values.bind(keys, key));
  const spare = sparing ? ` AND NOT (${allEqual(values.bind(sparing, key))})` : "";
  return values.statement(
    `DELETE FROM ${ownRowsOf(target)} t USING ${values.table} WHERE ${match}${spare}`,
    keyIsEnforced,
  );
}

function bindOverwrite(
  { written, key }: TablePlan,
  { rows, movedFrom, unchanged }: Overwrite,
): { values: Values; match: string; assigned: Bound[]; sameIdentities: string } {
  const [values, packed] = [new Values(rows.length), PackedRows.from(rows)];
  const match = allEqual(values.bind(movedFrom ?? packed, key));
  const assigned = values.bind(
    packed,
    written.filter((column) => !unchanged.includes(column.index) && (movedFrom !== null || !key.includes(column))),
  );
  const identities = assigned.filter(({ column }) => column.alwaysIdentity);
  const sameIdentities = identities.map(({ column, value }) => `${stored(column)} = ${value}`).join(" AND ") || "true";
  return { values, match, assigned, sameIdentities };
}

/** Passes over a row whose GENERATED ALWAYS identity changes, since UPDATE cannot set one. */
export function updateRows(plan: TablePlan, overwrite: Overwrite): Statement {
  const { values, match, assigned, sameIdentities } = bindOverwrite(plan, overwrite);
  const assignments = assigned
    .filter(({ column }) => !column.alwaysIdentity)
    .map(({ column, value }) => `${quoteIdentifier(column.name)} = ${value}`);
  const table = `${ownRowsOf(plan.target)} t`;
  const rest = `${values.table} WHERE ${match} AND ${sameIdentities}`;
  return values.statement(
    assignments.length > 0
      ? `UPDATE ${table} SET ${assignments.join(", ")} FROM ${rest}`
      : `SELECT FROM ${table}, ${rest}`,
    plan.keyIsEnforced,
  );
}

/** Takes out and puts back the rows that `updateRows` passes over. */
export function reinsertRows(plan: TablePlan, overwrite: Overwrite): Statement {
  const { values, match, assigned, sameIdentities } = bindOverwrite(plan, overwrite);
  const columns = plan.target.columns.filter(({ generated }) => !generated);
  const row = columns.map(
    (column) => assigned.find((bound) => bound.column.name === column.name)?.value ?? stored(column),
  );
  return values.statement(
    `WITH taken AS (
       DELETE FROM ${ownRowsOf(plan.target)} t USING ${values.table} WHERE ${match} AND NOT (${sameIdentities})
       RETURNING ${row.join(", ")})
     INSERT INTO ${quoteName(plan.target)} (${quoteIdentifiers(columns.map(({ name }) => name))}) OVERRIDING SYSTEM VALUE
     SELECT * FROM taken`,
  );
}

/** Types whose list the planner can hash, so that a scan need print only the rows that may match. */
const SIFTABLE_TYPES = ["smallint", "integer", "bigint", "text", "character varying", "uuid"];
const SIFTED_COLUMNS_MAX = 3;

/** Deletes a given number of each of several row images, in one pass over the table or through its indexes. */
export function deleteImages({ target, written }: TablePlan, deletes: KeylessEffect["deletes"]): Statement {
  const values = new Values(deletes.length);
  const row = values.bind(
    deletes.map((entry) => entry.row),
    written,
  );
  const count = values.add(`{${deletes.map((entry) => entry.count).join()}}`, "int");
  const ordinal = values.add(`{${[...deletes.keys()].join()}}`, "int");
  const conditions = [
    `${image(written.map(stored))} = ${image(row.map(({ value }) => value))}`,
    ...row.filter(({ column, hasNull }) => column.equals !== undefined && !hasNull).map(isEqual),
    ...row
      .filter(({ column, hasNull }) => SIFTABLE_TYPES.includes(column.baseType) && !hasNull)
      .slice(0, SIFTED_COLUMNS_MAX)
      .map(
        ({ column, array }) =>
          `${stored(column)}::${column.baseType} OPERATOR(pg_catalog.=) ANY (${array}::${column.baseType}[])`,
      ),
  ];
  return values.statement(
    `DELETE FROM ${ownRowsOf(target)} doomed USING (
       SELECT t.tableoid AS heap, t.ctid AS place, row_number() OVER (PARTITION BY ${ordinal}) <= ${count} AS is_due
       FROM ${ownRowsOf(target)} t JOIN ${values.table} ON ${conditions.join(" AND ")}) found
     WHERE found.is_due AND doomed.ctid = found.place AND doomed.tableoid = found.heap`,
  );
}
