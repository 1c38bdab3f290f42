import type { PreflightCheck } from "../../domain/views/view";
import { findLocaleChange } from "../../schema/read/locale";
import type { Server } from "../sources/connections/request-connections";
import { check } from "./check";

export async function checkLocale(upstream: Server, destination: Server, isAllowed: boolean): Promise<PreflightCheck> {
  const change = await findLocaleChange(upstream.connection, destination.connection);
  return check(
    "locale",
    "The two databases have the same locale.",
    change && {
      level: isAllowed ? "warning" : "error",
      message: isAllowed ? change.message : `${change.message} If that is meant, set allow_locale_change.`,
      fix: change.sql
        ? { on: "destination", sql: [change.sql] }
        : `PostgreSQL ${destination.version} has no such locale. Choose a destination of the upstream's version or later.`,
    },
  );
}
