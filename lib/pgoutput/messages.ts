import type { Lsn } from "../domain/lsn";
import type { Tuple } from "./tuple";

export interface RelationColumn {
  name: string;
  isKey: boolean;
  typeOid: number;
  typeModifier: number;
}

/** A table's shape at the moment of a change. Equal descriptions of one table are one object. */
export interface Relation {
  kind: "relation";
  oid: number;
  schema: string;
  name: string;
  identityFull: boolean;
  columns: RelationColumn[];
  message: Buffer;
}

export interface Begin {
  kind: "begin";
  /** Where the commit record starts. A snapshot holds this transaction exactly when its consistent point is above. */
  commitLsn: Lsn;
  /** Since the start of 2000, by the upstream's clock. */
  commitMicros: bigint;
  xid: number;
}

export interface Commit {
  kind: "commit";
  endLsn: Lsn;
}

/** Points into the bytes that it arrived in: the message lies from `start` to `end`, and no value is copied. */
export interface RowChange {
  kind: "insert" | "update" | "delete";
  relation: Relation;
  commitLsn: Lsn;
  bytes: Buffer;
  start: number;
  end: number;
  /** The old key, or under identity FULL the whole old row. An update that keeps its key has none. */
  before: Tuple | null;
  after: Tuple | null;
}

export interface Truncation {
  kind: "truncate";
  relation: Relation;
  commitLsn: Lsn;
}

export type Change = RowChange | Truncation;

export type Message =
  Relation | Begin | Commit | RowChange | { kind: "truncations"; truncations: Truncation[] } | { kind: "ignored" };

export class DecodeError extends Error {}

export const POSTGRES_EPOCH_MS = Date.UTC(2000, 0, 1);
