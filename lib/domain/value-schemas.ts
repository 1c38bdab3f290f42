/** The values that recur in answers. */
import * as z from "zod";

export const lsnTextSchema = z
  .string()
  .regex(/^[0-9A-F]{1,8}\/[0-9A-F]{1,8}$/)
  .meta({ id: "Lsn", description: "A position in the upstream's write-ahead log.", examples: ["0/16B3748"] });

export const timeSchema = z.iso.datetime();
