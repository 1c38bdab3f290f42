import type { Lsn } from "../domain/lsn";
import type { ExportStatus } from "../domain/source/report";

export interface StoredOffsets {
  status: ExportStatus;
  /** Null if the export has never committed. */
  offset: Lsn | null;
  /** The slot's confirmed position when the table was added. */
  addedAt: Lsn;
}

/**
 * An export's `offset_committed`, at a worker's start and ever after. It depends on nothing but what is stored for that
 * export and the stored stream position: not on other exports, which may be far behind, and not on the slot's present
 * position, which trails what was reported and moves back when the upstream crashes.
 */
export function committedOffset({ status, offset, addedAt }: StoredOffsets, streamPosition: Lsn): Lsn {
  return status === "streaming" ? streamPosition : (offset ?? addedAt);
}

/** An export that leaves the stream takes the stream's position with it, in the same transaction. */
export function withStatusChange<Stored extends StoredOffsets>(
  stored: Stored,
  change: Partial<Stored>,
  streamPosition: Lsn,
): Stored {
  const leavesStream = stored.status === "streaming" && (change.status ?? "streaming") !== "streaming";
  // A literal that begins with a spread gets a hidden class of its own, and reading thousands of those is very slow.
  return Object.assign({}, stored, leavesStream ? { offset: streamPosition } : {}, change);
}
