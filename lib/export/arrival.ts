/** How a table arrives under its rules, as users are told. */
import type { Arrival } from "../domain/source/report";
import { showName } from "../domain/sql-text";
import { sameName } from "../postgres/quote";
import { isMask, type Treatment } from "../rules/restriction";
import type { Baseline } from "./record";

/** Undefined for a table that arrives as the upstream has it. */
export function arrivalOf({
  definition,
  destination,
  restriction,
  leftOut = [],
}: Pick<Baseline, "definition" | "destination" | "restriction" | "leftOut">): Arrival | undefined {
  if (!restriction && sameName(definition, destination)) return undefined;
  const namesWhere = (test: (treatment: Treatment) => boolean): string[] =>
    (restriction?.columns ?? []).flatMap(({ name, treatment }) => (test(treatment) ? name : []));
  return {
    destination_table: showName(destination),
    filtered: Boolean(restriction?.filterId),
    keeps_deleted: restriction?.keepsDeleted ?? false,
    masked_columns: namesWhere(isMask),
    omitted_columns: namesWhere((one) => one.kind === "omit" && one.cause !== "new"),
    new_columns: namesWhere((one) => one.kind === "omit" && one.cause === "new"),
    left_out: leftOut,
  };
}
