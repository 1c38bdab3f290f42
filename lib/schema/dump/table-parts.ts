/** Compares a table's columns and checks. They come from the catalog, since a dump has them all in one statement. */
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import { readRole } from "../../postgres/sessions";
import { collationNameSql, FIRST_USER_OID } from "../read/sql";
import { NAME, splitFirst } from "./dump-text";
import type { Column, TableParts, PresentObject, WantedObject } from "./plan-types";
import { checkProbe, expressionProbe, printAlike } from "./reprint";
import { saveFirstSql } from "./save-first";

/** Names are in SQL spelling throughout. */
export interface PartChange {
  /** `lacks`: it is only not installed yet. Those after `differs` are not Tidemark's to change. */
  kind: "lacks" | "differs" | "extra" | "extra_check" | "type" | "generation" | "partitioning";
  /** For people: `column id of public.orders`. */
  subject: string;
  sql: string;
  moment?: "early" | "opening" | "after";
}

const DOMAIN_CHECK = "\n\tCONSTRAINT ";

const PARTS_SQL = `
  SELECT c.oid, relispartition AS "isPartition", pg_get_partkeydef(c.oid) AS "partitionKey", relforcerowsecurity AS "forcesRowSecurity",
    ARRAY(SELECT quote_ident(tgname) FROM pg_trigger WHERE tgrelid = c.oid AND tgisinternal AND tgenabled = 'D'
      AND (SELECT contype FROM pg_constraint WHERE oid = tgconstraint) = 'f') AS "disabledTriggers",
    (SELECT coalesce(json_agg(json_build_object('name', quote_ident(attname), 'type', format_type(atttypid, atttypmod),
        'collation', CASE WHEN attcollation = (SELECT typcollation FROM pg_type WHERE oid = atttypid) THEN ''
          ELSE ' COLLATE ' || ${collationNameSql("attcollation")} END,
        'notNull', CASE WHEN NOT EXISTS (SELECT FROM pg_constraint
          WHERE conrelid = c.oid AND contype = 'n' AND conkey = ARRAY[attnum] AND NOT convalidated) THEN attnotnull END,
        'expression', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)),
        'isGenerated', attgenerated <> '',
        'identity', CASE attidentity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END) ORDER BY attnum), '[]')
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns,
    (SELECT coalesce(json_agg(json_build_object('name', quote_ident(conname), 'isValid', convalidated, 'isLocal', conislocal,
        'clause', regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', '')) ORDER BY conname), '[]')
      FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c' AND pg_get_constraintdef(oid) !~ ' NOT ENFORCED$') AS checks
  FROM pg_class c WHERE c.oid = ANY ($1::oid[]) AND relkind IN ('r', 'p') AND c.oid >= ${FIRST_USER_OID}`;

export async function readTableParts(connection: Connection, oids: number[]): Promise<Map<number, TableParts>> {
  const rows = await connection.rows<TableParts & { oid: number }>(PARTS_SQL, [oids]);
  return new Map(rows.map(({ oid, ...parts }) => [oid, parts]));
}

function columnSql({ name, type, collation, expression, isGenerated, notNull }: Column): string {
  const value = isGenerated
    ? ` GENERATED ALWAYS AS (${String(expression)}) STORED`
    : ` DEFAULT ${expression ?? "NULL"}`;
  return `${name} ${type}${collation}${value}${notNull && expression !== null ? " NOT NULL" : ""}`;
}

async function compareColumn(
  destination: Connection,
  table: string,
  [wanted, present]: [Column, Column],
  isPartition: boolean,
): Promise<PartChange[]> {
  const { name, type, collation, expression, notNull, identity } = wanted;
  const changes: PartChange[] = [];
  const change = (kind: PartChange["kind"], what: string, clause: string, only = ""): void => {
    changes.push({ kind, subject: `${what} ${name} of ${table}`, sql: `ALTER TABLE ${only}${table} ${clause};` });
  };
  // A partition's columns change with its parent's, and versions differ in what it has of an identity.
  if (!isPartition && type + collation !== present.type + present.collation)
    change("type", "the type of column", `ALTER ${name} TYPE ${type}${collation} USING ${name}::text::${type}`);
  if (!isPartition && present.identity && identity !== present.identity)
    change(
      "differs",
      "the identity of column",
      `ALTER ${name} ${identity ? `SET GENERATED ${identity}` : "DROP IDENTITY"}`,
    );
  if (notNull !== null && present.notNull !== null && notNull !== present.notNull)
    change("differs", "NOT NULL of column", `ALTER ${name} ${notNull ? "SET" : "DROP"} NOT NULL`);
  const isAlike =
    expression === present.expression ||
    (expression !== null &&
      present.expression !== null &&
      (await printAlike(
        destination,
        expressionProbe(table, expression, type),
        expressionProbe(table, present.expression, type),
      )));
  if (isAlike) return changes;
  const setDefault = `ALTER ${name} ${expression === null ? "DROP DEFAULT" : `SET DEFAULT ${expression}`}`;
  if (!wanted.isGenerated && !present.isGenerated) change("differs", "the default of column", setDefault, "ONLY ");
  else if (!isPartition) {
    const inPlace = wanted.isGenerated && present.isGenerated && supports(destination.major, "setExpression");
    const anew = wanted.isGenerated ? `DROP ${name}, ADD ${columnSql(wanted)}` : `ALTER ${name} DROP EXPRESSION`;
    change(
      "generation",
      "the expression of column",
      inPlace ? `ALTER ${name} SET EXPRESSION AS (${String(expression)})` : anew,
    );
  }
  return changes;
}

async function compareChecks(
  destination: Connection,
  table: string,
  wanted: TableParts,
  present: TableParts,
): Promise<PartChange[]> {
  const changes: PartChange[] = [];
  const alter = `ALTER TABLE ${table}`;
  for (const { name, clause, isValid } of wanted.checks.filter(({ isLocal }) => isLocal)) {
    const subject = `check ${name} of ${table}`;
    const found = present.checks.find((check) => check.name === name);
    const isAlike =
      found !== undefined &&
      (found.clause === clause ||
        (await printAlike(destination, checkProbe(table, clause), checkProbe(table, found.clause))));
    const add = `${alter} ADD CONSTRAINT ${name} ${clause} NOT VALID;`;
    if (!found) changes.push({ kind: "lacks", subject, sql: add });
    else if (!isAlike) changes.push({ kind: "differs", subject, sql: `${alter} DROP CONSTRAINT ${name};\n${add}` });
    if (isValid && !(isAlike && found.isValid))
      changes.push({ kind: "lacks", subject, sql: `${alter} VALIDATE CONSTRAINT ${name};`, moment: "after" });
  }
  for (const { name, isLocal } of present.checks)
    if (isLocal && !wanted.checks.some((check) => check.name === name))
      changes.push({
        kind: "extra_check",
        subject: `check ${name} of ${table}`,
        sql: `${alter} DROP CONSTRAINT ${name};`,
      });
  return changes;
}

/** Takes the checks that the destination's domain lacks out of the upstream's text, and gives the statements that add them. */
export function splitDomainChecks(sql: string, present: PresentObject): { sql: string; changes: PartChange[] } {
  const [first, rest] = splitFirst(sql);
  const [head = "", ...checks] = first.split(DOMAIN_CHECK);
  const nameOf = (check: string): string => new RegExp(`^${NAME}`).exec(check)?.[0] ?? "";
  const lacking = checks.filter((check) => !present.sql.includes(`${DOMAIN_CHECK}${nameOf(check)} `));
  const alter = `ALTER DOMAIN ${present.identity}`;
  return {
    sql: `${[head, ...checks.filter((check) => !lacking.includes(check))].join(DOMAIN_CHECK)};${rest && `\n${rest}`}`,
    changes: lacking.flatMap((check): PartChange[] => {
      const subject = `check ${nameOf(check)} of ${present.identity}`;
      return [
        { kind: "lacks", subject, sql: `${alter} ADD CONSTRAINT ${check} NOT VALID;` },
        { kind: "lacks", subject, sql: `${alter} VALIDATE CONSTRAINT ${nameOf(check)};`, moment: "after" },
      ];
    }),
  };
}

export async function compareParts(
  destination: Connection,
  { relation, choice, parts: wanted }: WantedObject,
  present: TableParts | undefined,
): Promise<PartChange[]> {
  if (!wanted || !present || relation === null) return [];
  const changes: PartChange[] = [];
  const change = (kind: PartChange["kind"], what: string, clause: string, moment?: PartChange["moment"]): void => {
    changes.push({ kind, subject: `${what} of ${relation}`, sql: `ALTER TABLE ${relation} ${clause};`, moment });
  };
  const extra = new Map(present.columns.map((column) => [column.name, column]));
  for (const column of wanted.columns) {
    const found = extra.get(column.name);
    extra.delete(column.name);
    if (found) changes.push(...(await compareColumn(destination, relation, [column, found], present.isPartition)));
    // A replicated table lacks only the columns that its publication leaves out.
    else if (choice === "empty" && !present.isPartition)
      change("lacks", `column ${column.name}`, `ADD IF NOT EXISTS ${columnSql(column)}`, "early");
  }
  if (!present.isPartition) for (const name of extra.keys()) change("extra", `column ${name}`, `DROP ${name}`);
  if (wanted.partitionKey && present.partitionKey && wanted.partitionKey !== present.partitionKey)
    changes.push({
      kind: "partitioning",
      subject: `the partition key of ${relation}`,
      sql: `-- Then refresh its partitions, which creates them as the upstream has them.\n${saveFirstSql(await readRole(destination), [{ name: relation, query: `TABLE ${relation}` }], `DROP TABLE ${relation};`)}`,
    });
  if (present.forcesRowSecurity && !wanted.forcesRowSecurity)
    change("differs", "forced row security", "NO FORCE ROW LEVEL SECURITY", "opening");
  if (present.disabledTriggers.length > 0 && wanted.disabledTriggers.length === 0)
    change(
      "lacks",
      "the foreign keys' triggers",
      present.disabledTriggers.map((name) => `ENABLE TRIGGER ${name}`).join(", "),
    );
  return [...changes, ...(await compareChecks(destination, relation, wanted, present))];
}
