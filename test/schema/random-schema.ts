import pg from "pg";

interface Table {
  name: string;
  bare: string;
  kind: "r" | "p";
  isPartition: boolean;
  /** It stays, since a partitioned table is followed only through its partitions. */
  isDefault: boolean;
  /** Without the key, which is named id in every table. */
  columns: { name: string; type: string }[];
  constraints: string[];
  indexes: string[];
}

export const START = `
  CREATE SCHEMA other; CREATE TYPE mood AS ENUM ('ok'); CREATE SEQUENCE counter;
  CREATE TABLE a (id int PRIMARY KEY, n int, s varchar(8), m mood);
  CREATE TABLE b (s text, id int PRIMARY KEY, n int DEFAULT nextval('counter'));
  CREATE TABLE keyless (id int, n int, s text); ALTER TABLE keyless REPLICA IDENTITY FULL;
  CREATE TABLE p (id int PRIMARY KEY, n int, s varchar(8)) PARTITION BY RANGE (id);
  CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (10); CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (10) TO (20);
  CREATE TABLE rest PARTITION OF p DEFAULT;`;

const TABLES = `
  SELECT c.oid::regclass::text AS name, relname AS bare, relkind AS kind, relispartition AS "isPartition",
    c.oid IN (SELECT partdefid FROM pg_partitioned_table) AS "isDefault",
    (SELECT coalesce(json_agg(json_build_object('name', attname, 'type', format_type(atttypid, NULL)) ORDER BY attnum), '[]')
     FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attname <> 'id') AS columns,
    ARRAY(SELECT conname::text FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('c', 'u') ORDER BY 1) AS constraints,
    ARRAY(SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = c.oid ORDER BY 1) AS indexes
  FROM pg_class c WHERE relkind IN ('r', 'p') AND relnamespace IN ('public'::regnamespace, 'other'::regnamespace) ORDER BY 1`;

/** Makes up statements for whatever tables the database has by now. Those that the server refuses are passed over. */
export class RandomWork {
  readonly log: string[] = [];
  private count = 0;

  constructor(
    private readonly client: pg.Client | pg.Pool,
    private readonly random: () => number,
  ) {}

  async step(ddlShare: number): Promise<void> {
    const tables: Table[] = (await this.client.query(TABLES)).rows;
    const table = this.pick(tables)!;
    const statements = [this.dml(table)];
    if (this.random() < ddlShare) statements.splice(this.below(2), 0, this.ddl(table, tables));
    if (this.random() < 0.3) statements.push(this.dml(this.pick(tables)!));
    // Several statements in one query are one transaction.
    for (const sql of this.random() < 0.4 ? [statements.join("; ")] : statements) {
      try {
        await this.client.query(sql);
        this.log.push(`${sql};`);
      } catch (error) {
        if (!(error instanceof pg.DatabaseError)) throw error;
      }
    }
  }

  private below(bound: number): number {
    return Math.floor(this.random() * bound);
  }

  private pick<Item>(items: readonly Item[]): Item | undefined {
    return items[this.below(items.length)];
  }

  private value(type: string): string {
    if (this.random() < 0.1) return "NULL";
    return type === "mood" ? `enum_${this.pick(["first", "last"])}(NULL::mood)` : `'${this.below(1000)}'`;
  }

  private dml({ name, columns }: Table): string {
    const column = this.pick(columns);
    const some = `id % 5 = ${this.below(5)}`;
    const kind = this.random();
    if (kind < 0.15) return `DELETE FROM ${name} WHERE ${some}`;
    if (kind < 0.25) return `UPDATE ${name} SET id = ${this.below(50)} WHERE id = ${this.below(50)}`;
    if (kind < 0.5 && column) return `UPDATE ${name} SET ${column.name} = ${this.value(column.type)} WHERE ${some}`;
    const given = columns.filter(() => this.random() < 0.8);
    const rows = [0, 1, 2].map(() => `(${[this.below(50), ...given.map(({ type }) => this.value(type))].join()})`);
    return `INSERT INTO ${name} (${["id", ...given.map((c) => c.name)].join()}) VALUES ${rows.join()} ON CONFLICT DO NOTHING`;
  }

  private ddl(table: Table, tables: Table[]): string {
    const { name, bare, columns } = table;
    const alter = `ALTER TABLE ${name}`;
    const fresh = `x${++this.count}`;
    const [column, second] = [0, 1].map(() => this.pick(columns)?.name ?? "none");
    const other = this.pick(tables)!;
    const parent = tables.find(({ kind }) => kind === "p")?.name ?? "none";
    const from = this.below(5) * 10;
    const bounds = `FOR VALUES FROM (${from}) TO (${from + 10})`;
    const clearRange = `DELETE FROM ${parent} WHERE id BETWEEN ${from} AND ${from + 9}`;
    const mayDrop = tables.length > 4 && table.kind === "r" && !table.isDefault;
    return this.pick([
      `${alter} ADD ${fresh} ${this.pick(["int", "varchar(8)", "mood", "int DEFAULT 7", "text NOT NULL DEFAULT '1'"])}`,
      `${alter} ADD ${fresh} ${this.pick(["int DEFAULT random() * 99", "serial", "text DEFAULT '2'"])}`,
      `${alter} DROP ${column}`,
      `${alter} DROP ${column}, ADD ${column} int DEFAULT 3`,
      `${alter} RENAME ${column} TO ${fresh}`,
      `${alter} RENAME ${column} TO ${fresh}; ${alter} RENAME ${second} TO ${column}; ${alter} RENAME ${fresh} TO ${second}`,
      `${alter} ALTER ${column} TYPE ${this.pick(["text", `varchar(${8 + this.count})`, `int USING length(${column}::text)`])}`,
      `${alter} ALTER ${column} ${this.pick(["SET DEFAULT '5'", "DROP DEFAULT", "SET NOT NULL", "DROP NOT NULL"])}`,
      `DELETE FROM ${name} WHERE ${column}::text LIKE '1%'; ${alter} ADD CONSTRAINT ${fresh} CHECK (${column}::text NOT LIKE '1%')`,
      `${alter} ADD CONSTRAINT ${fresh} UNIQUE (${column}, id)`,
      `${alter} DROP CONSTRAINT ${this.pick(table.constraints) ?? "none"}`,
      `CREATE ${this.pick(["INDEX", "UNIQUE INDEX"])} ${fresh} ON ${name} (${column})`,
      `DROP INDEX ${this.pick(table.indexes) ?? "none"}`,
      `ALTER INDEX ${this.pick(table.indexes) ?? "none"} RENAME TO ${fresh}`,
      `ALTER TYPE mood ${this.pick([`ADD VALUE '${fresh}'`, `RENAME VALUE 'ok' TO '${fresh}'`])}`,
      `${alter} RENAME TO ${fresh}`,
      `${alter} SET SCHEMA ${this.pick(["public", "other"])}`,
      `${alter} RENAME TO ${fresh}; ALTER TABLE ${other.name} RENAME TO ${bare}; ALTER TABLE ${name.replace(/\w+$/, fresh)} RENAME TO ${other.bare}`,
      `${this.pick(["TRUNCATE", "VACUUM FULL"])} ${name}`,
      `CREATE TABLE ${fresh} (id int PRIMARY KEY, n serial, s text)`,
      mayDrop ? `DROP TABLE ${name}` : "SELECT setval('counter', 5)",
      mayDrop ? `DROP TABLE ${name}; CREATE TABLE ${name} (id int PRIMARY KEY, n serial)` : "SELECT nextval('counter')",
      `${clearRange}; CREATE TABLE ${fresh} PARTITION OF ${parent} ${bounds}`,
      table.isPartition && !table.isDefault
        ? `ALTER TABLE ${parent} DETACH PARTITION ${name}`
        : `${clearRange}; ALTER TABLE ${parent} ATTACH PARTITION ${name} ${bounds}`,
    ])!;
  }
}
