import type { QualifiedName } from "../../postgres/quote";
import type { ColumnShape } from "./types";

// All of these are plain JSON. Types, collations, expressions and clauses are SQL as the server prints it.

export interface ColumnDefinition {
  attnum: number;
  name: string;
  /** As `format_type` prints it, with its modifier. */
  type: string;
  collation: string | null;
  generated: ColumnShape["generated"];
  /** The default, or the generation expression. */
  expression: string | null;
  expressionOid: number | null;
  /** The default needs something that can only be made once the table exists. */
  lateDefault: boolean;
  /** The table has it only through inheritance. That never holds for a partition. */
  inherited: boolean;
  notNull: boolean;
  inheritedNotNull: boolean;
  /** From PostgreSQL 18 on, NOT NULL is a constraint with a name. */
  notNullConstraint: { name: string; noInherit: boolean } | null;
  identity: { always: boolean; sequence: QualifiedName; options: string[] } | null;
  ownedSequences: QualifiedName[];
  /** Clauses of ALTER COLUMN for storage, compression and statistics. */
  tuning: string[];
}

/** A check or an index. */
export interface TableRule {
  oid: number;
  name: string;
  /** What follows the name in ADD CONSTRAINT, or the table in CREATE INDEX. */
  clause: string;
  columns: string[];
}

export interface CheckDefinition extends TableRule {
  inherited: boolean;
  validated: boolean;
  /** NOT ENFORCED, or a NOT NULL that is not valid: only PostgreSQL 18 has these, and they promise nothing of the rows. */
  needs18: boolean;
}

export interface IndexDefinition extends TableRule {
  kind: "index" | "unique index" | "primary key" | "unique constraint" | "exclusion constraint";
  /** Storage parameters. The `clause` of a primary key or a unique constraint lacks them. */
  options: string[];
  /** Clauses of ALTER INDEX for the statistics of its expressions. */
  statistics: string[];
  clustered: boolean;
  /** The partitioned table's index that it is a part of. */
  parentIndex: string | null;
  /** ATTACH PARTITION does not recognise one that enforces an exclusion, and builds another. */
  adoptable: boolean;
}

/** A table without what it needs. */
export interface TableBody extends QualifiedName {
  oid: number;
  columns: ColumnDefinition[];
  checks: CheckDefinition[];
  indexes: IndexDefinition[];
  /** Storage parameters, each as `name='value'`. */
  options: string[];
  /** What follows REPLICA IDENTITY. */
  replicaIdentity: string;
  partitionKey: string | null;
  partitionOf: (QualifiedName & { oid: number; bound: string }) | null;
  inheritanceParents: QualifiedName[];
  inheritanceChildren: QualifiedName[];
}

export type ObjectKind =
  | "schema"
  | "extension"
  | "collation"
  | "type"
  | "domain check"
  | "sequence"
  | "table"
  | "view"
  | "function"
  | "operator"
  | "operator class"
  | "operator family"
  | "text search configuration"
  | "text search dictionary"
  | "other";

export interface Attribute {
  attnum: number;
  name: string;
  /** With its collation. */
  type: string;
}

/** A schema has itself as `schema`. A domain check has its domain's `schema` and `name`. */
export interface Prerequisite extends QualifiedName {
  kind: ObjectKind;
  oid: number;
  /** Tells apart objects of one name: the argument types of a function or an operator, the name of a domain check, an index method. */
  signature: string;
  /** For people: `function public.slug(text)`. */
  description: string;
  /** Empty for a table, and for what Tidemark cannot make. */
  create: string[];
  /** Only a function's body seems to name it, so the table may well work without it. */
  optional: boolean;
  /** It needs the table, and so is made after it. */
  late: boolean;
  /** A partitioned table above it that is needed for nothing but attaching it. */
  onlyAbove?: true;
  takesSuperuser?: true;
  /** Of a function or a text search configuration: differs once that has been redefined. */
  digest?: string;
  labels?: { oid: number; label: string; formerNames?: string[] }[];
  attributes?: Attribute[];
  domain?: { notNull: boolean; default: string | null };
  table?: TableBody;
}

/** A check that reads tables, and so is left to a cutover. */
export interface WithheldCheck {
  kind: "TABLE" | "DOMAIN";
  holder: QualifiedName;
  name: string;
  /** The statement that adds it. */
  create: string;
  validated: boolean;
  inherited: boolean;
}

export interface TableDefinition extends TableBody {
  /** Each after those that it needs. The partitioned tables above this one are among them. */
  prerequisites: Prerequisite[];
  /**
   * A value for `search_path`, where the table's functions use names without a schema. The copies that Tidemark makes
   * carry it themselves. The originals do not, and even planning a SELECT parses those that are in an index.
   */
  searchPath: string | null;
  /** Of the table and its prerequisites, which are given without them. Absent where there are none. */
  withheldChecks?: WithheldCheck[];
}

declare const SIDE: unique symbol;

/** A table as the destination is to have it. Only `project` makes one, so no DDL can be run from the upstream's. */
export type DestinationDefinition = TableDefinition & { readonly [SIDE]: "destination" };
