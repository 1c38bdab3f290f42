import type { SelectableTable } from "../../domain/source/selection";
import type { QualifiedName } from "../../postgres/quote";

/** A table as lists show it. Reading one takes no lock on the table. */
export interface TableSummary extends QualifiedName, SelectableTable {
  oid: number;
  /** A partitioned table holds no rows of its own. */
  partitioned: boolean;
  unlogged: boolean;
  /** From the planner's statistics, so 0 for a table that was never analyzed, unless it has been measured. */
  estimatedRows: number;
  estimatedBytes: number;
  /** What the upstream logs of an old row. `none` where publishing its updates would break them or not identify rows. */
  identity: "key" | "full" | "none";
  /** Of the replica identity's index, or else of a primary key that is not deferrable. All of them are in the stream. */
  keyColumns: string[];
  /** The SQL that gives an identity to a table with none. */
  identityFix: string | null;
}

export interface ColumnShape {
  attnum: number;
  name: string;
  typeOid: number;
  typeModifier: number;
  generated: "no" | "stored" | "virtual";
  /** The transaction that last wrote the column's catalog row. */
  catalogXmin: string;
  /** Of its default or generation expression. Any ALTER COLUMN TYPE stores that anew, under another OID. */
  expressionOid: number | null;
  /** Of the generation expression. */
  generationDigest: string | null;
}

export interface LabelShape {
  oid: number;
  label: string;
  /** The transaction that last wrote the label's catalog row, as a rename does. */
  catalogXmin: string;
  /** That row stems from the command that created the type, so the label never had another name. */
  isOriginal: boolean;
}

/** An enum or a composite type that a table's values hold, at any depth. */
export interface TypeShape {
  oid: number;
  name: string;
  /** The attnums of the columns that hold it. */
  heldBy: number[];
  labels: LabelShape[];
  attributes: Pick<ColumnShape, "attnum" | "name" | "typeOid" | "typeModifier">[];
}

export interface LeafShape {
  oid: number;
  sqlName: string;
  relfilenode: number;
  identity: TableSummary["identity"];
  keyColumns: string[];
  /** Differs once the leaf, or a table between it and the root, has been detached and attached again. */
  attachment: string;
  /** It has provably been below the root since it was created, so it never held a row that the root did not. */
  createdInPlace: boolean;
}

/**
 * The facts about an upstream table that decide whether its stream still fits the rows that were copied. Plain JSON,
 * kept in the destination as a baseline. Reading one takes no lock on the table.
 */
export interface TableShape extends QualifiedName {
  oid: number;
  sqlName: string;
  /** In attnum order, without dropped ones. */
  columns: ColumnShape[];
  /** How many columns it has ever had, dropped ones included. */
  columnSlots: number;
  identity: TableSummary["identity"];
  keyColumns: string[];
  /** Changes when a default, NOT NULL, check, key, index, partition bound or a type that the table uses does. */
  definitionDigest: string;
  /** 0 for a partitioned table. */
  relfilenode: number;
  /** 0 where it has no TOAST relation, or that is not known. */
  toastOid: number;
  unlogged: boolean;
  /** Names its links to the partitioned tables above it, and differs after any attach or detach. Empty if it has none. */
  attachment: string;
  types: TypeShape[];
  /** Null unless the table is partitioned. */
  leaves: LeafShape[] | null;
}

export interface TargetColumn {
  name: string;
  /** As `format_type` prints it, with its modifier. */
  type: string;
  /** The type under any domains, without a modifier: casting text to it never truncates or rounds. */
  baseType: string;
  generated: boolean;
  alwaysIdentity: boolean;
  /** NOT NULL with no default, identity or generation: an insert must supply it. */
  required: boolean;
}

export interface IndexedColumn {
  name: string;
  /** The index's own equality, ready for SQL: `OPERATOR(ext.=)`, after a COLLATE where it has its own. */
  equals: string;
}

/** A destination table as the code that writes rows needs to know it. Reading one takes no lock on the table. */
export interface TargetTable extends QualifiedName {
  oid: number;
  partitioned: boolean;
  columns: TargetColumn[];
  /** Valid, immediate, unconditional unique B-tree indexes on plain NOT NULL columns; the primary key first. */
  uniqueKeys: IndexedColumn[][];
  /** Plain key columns of valid, unconditional B-tree indexes. */
  indexedColumns: IndexedColumn[];
  /** Unique indexes of any kind plus exclusion constraints. */
  uniquenessRuleCount: number;
  referencedByForeignKey: boolean;
  /** Triggers, rules and foreign keys in either direction that act unless `session_replication_role` is `replica`. */
  activeTriggers: string[];
}

export interface PublishedTable {
  oid: number;
  /** Null where the publication has no column list for it. */
  columns: string[] | null;
  rowFilter: string | null;
  /** Differs once the table has left the publication and joined it again. */
  membership: string;
  /** By the publication itself, and not through its schema, its parent or ALL TABLES. */
  isNamed: boolean;
}

export interface Publication {
  oid: number;
  /** Changes whenever its options are set, even to what they were. */
  version: string;
  insert: boolean;
  update: boolean;
  delete: boolean;
  truncate: boolean;
  /** FOR ALL TABLES. It lacks only unlogged ones, and those of its EXCEPT list. */
  allTables: boolean;
  viaRoot: boolean;
  /** Stored generated columns are sent without being named in a column list. */
  generatedColumns: boolean;
  /** The tables under whose names changes are sent: leaves, or with `viaRoot` the topmost published ancestors. */
  tables: PublishedTable[];
}
