import type { PreflightCheck } from "../../domain/views/view";
import type { TableSummary } from "../../schema/read/types";
import { describeUnchosenChildren, findUnchosenChildren } from "../../upstream/cutover/left-out";
import type { Server } from "../sources/connections/request-connections";
import { check } from "./check";

export async function checkChildren(upstream: Server, chosen: readonly TableSummary[]): Promise<PreflightCheck> {
  const children = await findUnchosenChildren(
    upstream.connection,
    chosen.map(({ oid }) => oid),
  );
  return check(
    "children_not_chosen",
    "Every table that inherits from a chosen one is chosen.",
    children.length > 0 && {
      level: "warning",
      message: `${describeUnchosenChildren(children)} The copy will lack those rows, and that stops a cutover.`,
      fix: "Choose those tables, or their schemas, too.",
    },
  );
}
