/** The API speaks to programs: of fields, ids, codes and UTC. These put its problems in the pages' words. No I/O. */
import type { FieldFault, Problem } from "@/lib/domain/problem";
import type { ProblemCode } from "@/lib/domain/problem-codes";
import { formatMoment, labelOf } from "./format";

const HINTS: Partial<Record<ProblemCode, string>> = {
  invalid_request: "Correct that, and try again.",
  other_database: "Correct the address, or tick the box below.",
  refresh_running: "Wait for it to end, or cancel it under Refreshes.",
  cutover_running: "Wait for it to end, or cancel it under Verify and cutover.",
};

/** Refusals that are about one field, though its value is well formed. */
const FIELDS: Partial<Record<ProblemCode, string>> = {
  token_exists: "name",
  webhook_exists: "name",
  destination_is_upstream: "upstream_url",
  primary_url: "primary_url",
};

/** As `toISOString` prints one. PostgreSQL prints no value so. */
const UTC_STAMP = /\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z/g;

/** How a blocked cutover ends its remedy, also in the stored detail of a step. */
const ACCEPT_CODES = /(?<=To go on without that, )accept [\w, ]+\.$/;

const BOUND_DECIMALS = 4;

export function pageText(text: string): string {
  return text
    .replaceAll(UTC_STAMP, (stamp) => formatMoment(stamp))
    .replace(ACCEPT_CODES, "tick it under “Go on without mending”.");
}

export function faultsOf({ code, message, hint, fields = [] }: Problem): FieldFault[] {
  const field = FIELDS[code];
  return field === undefined ? fields : [{ field, message: `${message} ${hint}` }];
}

/** One of the field's units is `unit` of the API's. A bound is rounded inwards, so that it can be typed as it is shown. */
export function describeFault({ message, minimum, maximum }: FieldFault, unit = 1): string {
  const inUnits = (bound: number, round: (amount: number) => number): string => {
    const amount = unit === 1 ? bound : round((bound / unit) * 10 ** BOUND_DECIMALS) / 10 ** BOUND_DECIMALS;
    return amount.toLocaleString("en", { maximumFractionDigits: BOUND_DECIMALS });
  };
  if (minimum !== undefined) return `Give at least ${inUnits(minimum, Math.ceil)}.`;
  if (maximum !== undefined) return `Give at most ${inUnits(maximum, Math.floor)}.`;
  return message.endsWith(".") ? message : `${message}.`;
}

export function inPageWords({ code, message, hint, fields = [] }: Problem): Problem {
  const faults = fields.map((fault) => {
    // Which address is meant is plain from where the error stands.
    const name = labelOf(fault.field.replaceAll(".", " "));
    return fault.field === "" || fault.field === "url" ? describeFault(fault) : `${name}: ${describeFault(fault)}`;
  });
  return {
    code,
    message: faults.length > 0 ? faults.join(" ") : pageText(message),
    hint: HINTS[code] ?? pageText(hint),
  };
}
