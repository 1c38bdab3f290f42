export interface TableChangeView {
  /** Its present name upstream. */
  table: string;
  changes: string[];
  ddl: string[];
  /** A change that is expected to be made in place falls back to a refresh if its parked rows call for one. */
  method: "in_place" | "refresh";
}

/** A change that waits for approval. Tables that can only change together, such as partitions, share one. */
export interface SchemaChangeView {
  /** Differs once one of the tables is altered again, so that an approval is for the DDL that was shown. */
  id: string;
  tables: TableChangeView[];
}

export interface SchemaChangesView {
  schema_changes: SchemaChangeView[];
}
