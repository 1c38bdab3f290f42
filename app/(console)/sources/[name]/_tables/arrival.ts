/** How a table arrives under its rules, in words. No I/O. */
import { countOf, formatCount } from "@/app/_ui/format";
import type { Arrival } from "@/lib/domain/source/report";
import { fullName } from "../../../_rules/listed-tables";

/** For the grid. New columns are not among them: those are a warning. */
export function arrivalNotes(table: string, arrival: Arrival): string[] {
  const { destination_table, filtered, masked_columns, omitted_columns, left_out, keeps_deleted } = arrival;
  return [
    destination_table !== fullName(table) && `as ${destination_table}`,
    filtered && "filtered",
    masked_columns.length > 0 && `${countOf(masked_columns.length, "column")} masked`,
    omitted_columns.length > 0 && `${countOf(omitted_columns.length, "column")} omitted`,
    left_out.length > 0 &&
      `${formatCount(left_out.length)} ${left_out.length === 1 ? "constraint or index" : "constraints or indexes"} left out`,
    keeps_deleted && "archive",
  ].filter((note) => note !== false);
}

export function arrivalFacts(arrival: Arrival): Record<string, string> {
  const facts = {
    "In the destination": arrival.destination_table,
    Rows: arrival.filtered ? "Only those that meet the filter" : "All",
    "Deleted rows": arrival.keeps_deleted ? "Stay: the table is an archive" : "",
    "Masked columns": arrival.masked_columns.join(", "),
    "Omitted columns": arrival.omitted_columns.join(", "),
    "New, and left out": arrival.new_columns.join(", "),
    "No longer fit": arrival.left_out.join(", "),
  };
  return Object.fromEntries(Object.entries(facts).filter(([, text]) => text !== ""));
}
