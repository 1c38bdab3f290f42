import type { LsnText } from "./lsn";
import type { Problem } from "./problem";

export interface VerifyRequest {
  /** Canonical names of exports. Null for all of them. */
  tables: string[] | null;
  scheduled: boolean;
}

export type VerifyPhase = "queued" | "snapshot" | "compare";

export interface DifferingKey {
  /** By column, as text and cut short. For a table with no key, the row's first columns. */
  key: Record<string, string | null>;
  /** Said of the destination. */
  difference: "missing" | "extra" | "changed";
}

export interface TableVerification {
  table: string;
  /** Null, like the counts and the offset, where `error` kept the table from being compared. */
  equal: boolean | null;
  upstream_rows: number | null;
  destination_rows: number | null;
  /** The position at which both sides were read. */
  offset: LsnText | null;
  /** Its updates and deletes are not replicated, so that a difference is no fault. */
  append_only: boolean;
  differing_keys: DifferingKey[];
  error: Problem | null;
}

export interface VerifyResult {
  /** Every table was compared, and none differs. */
  equal: boolean;
  tables: TableVerification[];
}

/** Keys are users' data, which the store keeps, so there are few and they are short. */
export const KEYS_PER_TABLE_MAX = 10;
export const KEY_COLUMNS_MAX = 8;
export const KEY_VALUE_CHARS_MAX = 100;
export const TABLES_WITH_KEYS_MAX = 100;
