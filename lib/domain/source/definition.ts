import * as z from "zod";
import { GIB, KIB, MIB, TABLES_PER_SOURCE_MAX } from "../limits";
import { connectionSchema } from "./connection-fields";
import { destinationSchemasSchema, excludeSchema, tableRulesSchema } from "./rules";
import { SOURCE_NAME_ADVICE, SOURCE_NAME_PATTERN } from "./source-name";

const VERIFY_EVERY_SECONDS_MAX = 366 * 24 * 3600;

export const sourceNameSchema = z.string().regex(SOURCE_NAME_PATTERN, SOURCE_NAME_ADVICE);

/** Tables in SQL spelling. Stored names are canonical: as `format('%I.%I')` prints them. */
export const tableListSchema = z.array(z.string().min(1).max(KIB)).max(TABLES_PER_SOURCE_MAX);

export const existingRowsSchema = z.enum(["refuse", "merge", "keep"]);

export const tableSelectionSchema = z.union([
  z.literal("all"),
  z.strictObject({ schemas: z.array(z.string().min(1).max(KIB)).min(1).max(TABLES_PER_SOURCE_MAX) }),
  tableListSchema,
]);

export const definitionSchema = z.strictObject({
  name: sourceNameSchema,
  upstream_url: connectionSchema,
  destination_url: connectionSchema,
  tables: tableSelectionSchema.default("all"),
  /** Tables that never arrive, whatever else chooses them. */
  exclude: excludeSchema.default([]),
  /** By a schema's plain name upstream, its name in the destination. */
  destination_schemas: destinationSchemasSchema.default({}),
  table_rules: tableRulesSchema.default([]),
  primary_url: connectionSchema.nullable().default(null),
  publication: z.string().min(1).max(63).nullable().default(null),
  existing_rows: existingRowsSchema.default("refuse"),
  /** A source with a `publication` of its own alters no table, whatever this says. */
  keyless_tables: z.enum(["full_identity", "append_only"]).default("full_identity"),
  /** What becomes of the grants that the destination's default privileges put on the objects that Tidemark creates. */
  default_privileges: z.enum(["revoke", "keep"]).default("revoke"),
  /** Lets the destination database have another locale than the upstream's. */
  allow_locale_change: z.boolean().default(false),
  /** `refused` keeps the destination read-only for all but Tidemark, until a cutover switches to it. */
  destination_writes: z.enum(["allowed", "refused"]).default("allowed"),
  on_table_trouble: z.enum(["isolate", "halt"]).default("isolate"),
  schema_changes: z.enum(["follow", "hold"]).default("follow"),
  sequences: z.enum(["follow", "locked", "off"]).default("follow"),
  /** Null until creation decides: `ephemeral` for a standby with `primary_url` and feedback off, else `off`. */
  horizon_guard: z.enum(["ephemeral", "persistent", "off"]).nullable().default(null),
  /** Verifies every table this long after the last verification of them all ended. */
  verify_every_seconds: z.int().min(1).max(VERIFY_EVERY_SECONDS_MAX).nullable().default(null),
  /** The WAL that a source which is not advancing may keep upstream. `auto`: 10 GiB, or its tables' size if larger. */
  wal_bytes_max: z.union([z.literal("auto"), z.int().min(KIB), z.null()]).default("auto"),
  /** The bound on parked changes in the destination, over all tables. */
  parked_bytes_max: z
    .int()
    .min(KIB)
    .default(10 * GIB),
  /** How many COPY pipes one snapshot runs at a time. */
  copy_connections: z.int().min(1).max(64).default(4),
  /** What all copies together may read from the upstream. */
  copy_bytes_per_second_max: z.int().min(KIB).nullable().default(null),
  /** A copy or a verification then takes a new snapshot, so that the upstream's vacuum can move on. */
  snapshot_seconds_max: z.int().min(1).default(900),
  /** A table of this size or more is copied as parallel ranges. */
  parallel_copy_bytes_min: z
    .int()
    .min(64 * KIB)
    .default(64 * MIB),
});

export type Definition = z.output<typeof definitionSchema>;
export type DefinitionInput = z.input<typeof definitionSchema>;
export type TableSelection = z.output<typeof tableSelectionSchema>;
export type ExistingRows = z.output<typeof existingRowsSchema>;
