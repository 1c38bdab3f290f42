import type { SourceView } from "../../domain/views/view";
import { sourceRoute } from "./api";
import { compareRules, ruleChangeLines, weakeningCaution, type Rules } from "./rule-changes";
import type { Client } from "./verb";

/** Sends a patch that changes rules, and asks first if it weakens one. */
export async function changeRules(
  { api, terminal }: Client,
  { name, definition }: SourceView,
  patch: Partial<Rules>,
  agreed: boolean | undefined,
): Promise<void> {
  const changes = compareRules(definition, patch);
  const caution = weakeningCaution(name, changes);
  if (caution) await terminal.confirm(caution, agreed);
  terminal.result(await api.send("PATCH", sourceRoute(name), patch), [`Updated ${name}.`, ...ruleChangeLines(changes)]);
}
