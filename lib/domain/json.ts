import type * as z from "zod";

/** For JSON that is kept where users can edit it. Null unless it has the schema's form. */
export function parseJson<Schema extends z.ZodType>(schema: Schema, text: string): z.output<Schema> | null {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return null;
  }
}
