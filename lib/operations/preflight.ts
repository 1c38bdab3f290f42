import { definitionSchema } from "../domain/definition";
import type { CheckLevel, PreflightView } from "../domain/view";
import type { Store } from "../store/store";
import { examine } from "./preflight/examine";
import { parseBody } from "./support/parse-body";

const URGENCY: readonly CheckLevel[] = ["error", "warning", "ok"];

export async function preflight(store: Store, body: unknown): Promise<PreflightView> {
  const { checks } = await examine(store, parseBody(definitionSchema, body));
  return { checks: URGENCY.flatMap((level) => checks.filter((check) => check.level === level)) };
}
