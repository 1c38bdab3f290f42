import { definitionSchema } from "../../domain/source/definition";
import type { CheckLevel, PreflightView } from "../../domain/views/view";
import type { Store } from "../../store/store";
import { parseBody } from "../parse-body";
import { examine } from "./examine";

const URGENCY: readonly CheckLevel[] = ["error", "warning", "ok"];

export async function preflight(store: Store, body: unknown): Promise<PreflightView> {
  const { checks } = await examine(store, parseBody(definitionSchema, body));
  return { checks: URGENCY.flatMap((level) => checks.filter((check) => check.level === level)) };
}
