/** What the operations about recovery and horizons answer, which is also the API's JSON. */
import * as z from "zod";
import { problemSchema } from "../problem-schema";
import { timeSchema } from "../value-schemas";

export const recoveryMethodSchema = z.enum(["continue", "resnapshot"]);
export type RecoveryMethod = z.infer<typeof recoveryMethodSchema>;

const recoveryDecisionSchema = z.object({
  method: recoveryMethodSchema,
  reason: z.string().describe("The proof, or what stands in its way."),
});
export type RecoveryDecision = z.infer<typeof recoveryDecisionSchema>;

const otherUpstreamSchema = z.object({
  kind: z.enum(["cluster", "database"]).describe("`database`: another one of the same cluster."),
  database: z.string(),
  upstream_rows: z.number(),
  destination_rows: z.number(),
  is_estimate: z.boolean().describe("Large tables are not counted."),
  tables: z
    .array(
      z.object({ table: z.string(), upstream_rows: z.number().nullable(), destination_rows: z.number().nullable() }),
    )
    .describe("The 100 that would lose most rows. Null where that side lacks the table."),
});
export type OtherUpstream = z.infer<typeof otherUpstreamSchema>;

/** `recoverSource(store, name, { upstream_url?, primary_url?, other_database?, dry_run?, expected_method? })`. */
export const recoveryViewSchema = recoveryDecisionSchema
  .extend({
    other_upstream: otherUpstreamSchema.optional().describe("Present if it is not the database that was replicated."),
    saves_rows: z
      .literal(true)
      .optional()
      .describe("The upstream may lack commits, so the rows that the refresh deletes or overwrites are saved first."),
    left: z
      .array(z.string())
      .describe("What the source had made on servers that it no longer uses, and could not remove."),
  })
  .meta({ id: "Recovery" });
export type RecoveryView = z.infer<typeof recoveryViewSchema>;

const horizonServerSchema = z.enum(["primary", "standby"]);
export type HorizonServer = z.infer<typeof horizonServerSchema>;

const ageSchema = z.number().nullable().describe("The transactions begun since. Null is a horizon that is not held.");

const holderSampleSchema = z.object({
  server: horizonServerSchema,
  kind: z.enum(["slot", "standby", "transaction", "prepared_transaction"]),
  name: z.string(),
  xmin_age: ageSchema,
  catalog_xmin_age: ageSchema,
  retained_wal_bytes: z.number().nullable(),
});
export type HolderSample = z.infer<typeof holderSampleSchema>;

/** Something that keeps vacuum from removing rows, or a server from removing WAL. */
const holderSchema = holderSampleSchema.extend({
  xmin: z.number().nullable().describe("Dead rows of every table are kept from this transaction on."),
  catalog_xmin: z.number().nullable().describe("Dead rows of the catalogs alone are kept from this transaction on."),
  merged: z.boolean().describe("A standby's feedback without a slot, where `xmin` is the older of its two horizons."),
  database: z.string().nullable(),
  application: z.string().nullable().describe("The `application_name` of the session behind it, if there is one."),
  since: timeSchema.nullable().describe("When a transaction began or was prepared, where the role may see that."),
  invalidated: z.boolean().describe("The server has given this slot up, so it holds nothing."),
  temporary: z.boolean(),
});
export type Holder = z.infer<typeof holderSchema>;

const holderViewSchema = holderSchema.extend({
  retained_wal_bytes_max: z
    .number()
    .nullable()
    .describe("The server's `max_slot_wal_keep_size`, for a slot that keeps WAL; null when there is no limit."),
  tidemark: z
    .object({ source: z.string(), purpose: z.enum(["stream", "copy", "guard"]), goes: z.string() })
    .nullable()
    .describe("For what is Tidemark's own."),
  fix: z.string().nullable(),
});
export type HolderView = z.infer<typeof holderViewSchema>;

/** `getHorizons(store, name)`, read from the servers now. */
export const horizonsViewSchema = z
  .object({
    holders: z.array(holderViewSchema).describe("By server, then the oldest first."),
    warnings: z.array(problemSchema).describe("Why a server's holders are missing."),
  })
  .meta({ id: "Horizons" });
export type HorizonsView = z.infer<typeof horizonsViewSchema>;

/** `getHorizonHistory(store, name, { seconds?, until? })`. */
export const horizonHistoryViewSchema = z
  .object({
    from: timeSchema,
    until: timeSchema,
    step_seconds: z.number(),
    points: z.array(
      z.object({
        at: timeSchema,
        holders: z.array(holderSampleSchema).nullable().describe("Each server's worst. Null marks a gap."),
      }),
    ),
  })
  .meta({ id: "HorizonHistory" });
export type HorizonHistoryView = z.infer<typeof horizonHistoryViewSchema>;
