import * as z from "zod";
import { timeSchema } from "../value-schemas";
import { endpointSchema } from "./endpoint";

const traceSchema = z.object({
  kind: z.enum(["slot", "publication"]),
  names: z.array(z.string()),
  server: endpointSchema,
});
/** What Tidemark can look for on a server. */
export type Trace = z.infer<typeof traceSchema>;

const sightingSchema = z.object({
  retained_wal_bytes: z.number().nullable().describe("Of a slot that was found."),
  error: z.string().nullable().describe("Why the server could not be asked. Null if it was found there."),
});
export type Sighting = z.infer<typeof sightingSchema>;

const leftoverViewSchema = z.object({
  id: z.number(),
  source: z.string().describe("Its name. It may have been deleted."),
  since: timeSchema,
  items: z.array(z.string()).describe("As the request's `left` named them."),
  trace: traceSchema.nullable().describe("With one, the entry goes by itself once the server no longer has that."),
  sql: z.string().nullable().describe("Removes it, on the trace's server."),
  sighting: sightingSchema.nullable().describe("What the last look at that server found."),
});
export type LeftoverView = z.infer<typeof leftoverViewSchema>;

/** `listLeftovers(store)`: what deletions and recoveries could not remove, oldest first. */
export const leftoverListViewSchema = z.object({ leftovers: z.array(leftoverViewSchema) }).meta({ id: "LeftoverList" });
export type LeftoverListView = z.infer<typeof leftoverListViewSchema>;

/** `dismissLeftover(store, id)`. */
export const dismissalViewSchema = z.object({ dismissed: z.number() }).meta({ id: "Dismissal" });
export type DismissalView = z.infer<typeof dismissalViewSchema>;
