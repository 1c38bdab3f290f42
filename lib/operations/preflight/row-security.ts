import type { PreflightCheck } from "../../domain/view";
import type { Server } from "../support/servers";
import { namesOf } from "../support/wording";
import { check, writableSide } from "./check";

export function checkRowSecurity(server: Server, filtered: readonly { sqlName: string }[]): PreflightCheck {
  return check(
    server.side === "destination" ? "destination_row_security" : "row_security",
    `No row security policy in the ${server.side} applies to Tidemark.`,
    filtered.length > 0 && {
      message: `In the ${server.side}, row security would hide rows of ${namesOf(filtered)} from the role ${server.sqlRole}.`,
      fix: { on: writableSide(server), sql: [`ALTER ROLE ${server.sqlRole} BYPASSRLS;`] },
    },
  );
}
