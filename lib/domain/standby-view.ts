/** What the operations about recovery and horizons answer, which is also the API's JSON. */
import type { Problem } from "./problem";

export type RecoveryMethod = "continue" | "resnapshot";

export interface RecoveryDecision {
  method: RecoveryMethod;
  /** The proof, or what stands in its way. */
  reason: string;
}

/** `recoverSource(store, name, { upstream_url?, primary_url?, dry_run?, expected_method? })`. */
export interface RecoveryView extends RecoveryDecision {
  /** What the source had made on servers that it no longer uses, and could not remove. */
  left: string[];
}

export type HorizonServer = "primary" | "standby";

/** An age counts the transactions begun since. Null is a horizon that is not held. */
export interface HolderSample {
  server: HorizonServer;
  kind: "slot" | "standby" | "transaction" | "prepared_transaction";
  name: string;
  xmin_age: number | null;
  catalog_xmin_age: number | null;
  retained_wal_bytes: number | null;
}

/** Something that keeps vacuum from removing rows, or a server from removing WAL. */
export interface Holder extends HolderSample {
  /** Dead rows of every table are kept from this transaction on. */
  xmin: number | null;
  /** Dead rows of the catalogs alone are kept from this transaction on. */
  catalog_xmin: number | null;
  /** A standby's feedback without a slot, where `xmin` is the older of its two horizons. */
  merged: boolean;
  database: string | null;
  /** The `application_name` of the session behind it, if there is one. */
  application: string | null;
  /** When a transaction began or was prepared, where the role may see that. */
  since: string | null;
  /** The server has given this slot up, so it holds nothing. */
  invalidated: boolean;
  temporary: boolean;
}

export interface HolderView extends Holder {
  /** The server's `max_slot_wal_keep_size`, for a slot that keeps WAL; null when there is no limit. */
  retained_wal_bytes_max: number | null;
  /** For what is Tidemark's own. */
  tidemark: { source: string; purpose: "stream" | "copy" | "guard"; goes: string } | null;
  fix: string | null;
}

/** `getHorizons(store, name)`, read from the servers now. */
export interface HorizonsView {
  /** By server, then the oldest first. */
  holders: HolderView[];
  /** Why a server's holders are missing. */
  warnings: Problem[];
}

/** `getHorizonHistory(store, name, { seconds?, until? })`. A point has each server's worst holders; null marks a gap. */
export interface HorizonHistoryView {
  from: string;
  until: string;
  step_seconds: number;
  points: { at: string; holders: HolderSample[] | null }[];
}
