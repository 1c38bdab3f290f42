/** What a source has yet to deliver, and so what deleting it loses. The pages and the command line both warn of it. */
import { someNames } from "../format";
import type { SourceHead } from "./dashboard-view";
import { CURRENT_SECONDS_MAX, lagSecondsOf } from "./lag";
import type { ExportView } from "./view";

type Table = Pick<ExportView, "table" | "status" | "snapshot_committed">;

export function describeUndelivered(source: SourceHead & { exports: readonly Table[] }): string[] {
  if (source.status === "cut_over") return [];
  const present = source.exports.filter(({ status }) => status !== "dropped");
  const behind = present.filter(({ status, snapshot_committed }) => snapshot_committed && status !== "streaming");
  const uncopied = present.filter(({ snapshot_committed }) => !snapshot_committed);
  const namesOf = (tables: readonly Table[]): string => someNames(tables.map(({ table }) => table));
  const isCurrent = source.status === "running" && (lagSecondsOf(source) ?? Infinity) <= CURRENT_SECONDS_MAX;
  const state = source.status === "paused" ? "paused" : "not current";
  return [
    !isCurrent && `The source is ${state}: the changes that wait upstream will never arrive.`,
    behind.length > 0 && `The changes that wait for ${namesOf(behind)} will never arrive.`,
    uncopied.length > 0 && `The copy of ${namesOf(uncopied)} will never be finished.`,
  ].filter((loss) => loss !== false);
}
