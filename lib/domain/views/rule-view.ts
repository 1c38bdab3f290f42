import * as z from "zod";
import { problemSchema } from "../problem-schema";
import { arrivalSchema } from "../source/report";
import { COLUMN_CHOICES } from "../source/rules";

export const columnChoiceSchema = z.enum([...COLUMN_CHOICES, "value"]);

export const previewedColumnSchema = z
  .object({
    name: z.string(),
    type: z.string(),
    is_key: z.boolean(),
    rule_key: z
      .string()
      .nullable()
      .describe("How the rule spells it, which may be a former name. Null if it does not name it."),
    choices: z.array(columnChoiceSchema).describe("What a rule may say of it."),
  })
  .meta({ id: "PreviewedColumn" });

/** `previewRule(store, { url, rule, rows? })` and `previewSourceRule(store, name, { rule, rows? })`. */
export const rulePreviewSchema = z
  .object({
    table: z.string().describe("Its present name upstream."),
    columns: z.array(previewedColumnSchema).describe("All of the upstream's."),
    error: problemSchema.nullable().describe("Why the rule cannot work."),
    arrival: arrivalSchema.nullable().describe("Null with an error, and where the rule changes nothing."),
    sample: z
      .object({ columns: z.array(z.string()), rows: z.array(z.array(z.string().nullable())) })
      .nullable()
      .describe(
        "Some rows as they would arrive, with long values cut. Hashes are under another key than the source's.",
      ),
  })
  .meta({ id: "RulePreview" });
export type RulePreview = z.infer<typeof rulePreviewSchema>;
