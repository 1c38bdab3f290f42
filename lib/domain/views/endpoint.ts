import * as z from "zod";

/** Where a connection string leads. It holds no secret, and is not enough to connect with. */
export const endpointSchema = z
  .object({ host: z.string(), port: z.int(), database: z.string(), role: z.string() })
  .meta({ id: "Endpoint" });
export type Endpoint = z.infer<typeof endpointSchema>;
