/** The place that a dropped table keeps in its parent until its successor is whole. No I/O. */
import { sameName } from "../postgres/quote";
import { ancestorsOf, lineOf } from "../schema/read/ancestors";
import type { TableBody } from "../schema/read/definition-types";
import type { Baseline, ExportRecord } from "./record";

/** The highest table that was dropped with it, or the table itself, on both sides. */
export interface Place {
  former: TableBody;
  copy: TableBody;
}

export function placeOf({ definition, destination }: Baseline, oid: number | undefined): Place {
  const find = (side: Baseline["definition"]): TableBody => ancestorsOf(side).find((one) => one.oid === oid) ?? side;
  return { former: find(definition), copy: find(destination) };
}

export function keptPlaceOf({ state, baseline }: ExportRecord): Place | null {
  const name = state.name === "dropped" && state.keepsPlaceFor;
  if (!name || !baseline) return null;
  return placeOf(baseline, lineOf(baseline.definition).find((one) => sameName(one, name))?.oid);
}
