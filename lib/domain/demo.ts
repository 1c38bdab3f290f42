import * as z from "zod";

/** The demo's databases, which the command passes to the web server in TIDEMARK_DEMO. */
export const demoDatabasesSchema = z.object({
  upstream: z.string(),
  standby: z.string(),
  destination: z.string(),
  standbyDestination: z.string(),
  spareDestination: z.string(),
});
export type DemoDatabases = z.infer<typeof demoDatabasesSchema>;

export const demoStuntSchema = z.enum(["damage", "lock", "unlock", "alter", "promote"]);
export type DemoStunt = z.infer<typeof demoStuntSchema>;

export const DEMO_SOURCES = { primary: "shop", standby: "reports" };

export interface StuntOutcome {
  /** The source on whose page it shows, if one does. */
  source: string | null;
  /** What was done, and what to look for. */
  message: string;
}
