/** The destination schema that holds progress and parked changes. It is never replicated. */
export const PROGRESS_SCHEMA = "tidemark";

/** The destination schema that holds the rows which recoveries have saved. It is never replicated. */
export const SAVED_ROWS_SCHEMA = "tidemark_saved";

/** Starts the name that a table has in the destination while parallel ranges fill it. It is never replicated. */
export const HIDDEN_TABLE_PREFIX = "_tidemark_load_";

/** What a source makes in the upstream. All of it is named after the slot, whose name has at most 48 characters. */
export function upstreamObjectNames(slot: string): {
  insertsPublication: string;
  updatesPublication: string;
  snapshotSlotPrefix: string;
  guardSlot: string;
} {
  return {
    insertsPublication: `${slot}_inserts`,
    updatesPublication: `${slot}_updates`,
    snapshotSlotPrefix: `${slot}_copy_`,
    guardSlot: `${slot}_guard`,
  };
}

/** Every connection of a source's worker has this `application_name`, by which a successor finds and ends them. */
export function workerApplicationName(sourceId: string): string {
  return `tidemark ${sourceId}`;
}

/** The horizon guard outlasts the worker's sessions, so its connections have a name of their own. */
export function guardApplicationName(sourceId: string): string {
  return `${workerApplicationName(sourceId)} guard`;
}
