import type { Definition } from "../../domain/source/definition";
import type { PreflightCheck } from "../../domain/views/view";
import {
  obstacleToFull,
  readIdentityLimits,
  safeIdentitySql,
  type IdentityLimits,
} from "../../schema/read/identity-limits";
import type { TableSummary } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import { listOf, namesOf } from "../wording";
import { alterTables, check, writableSide } from "./check";
import { IDENTITY_IN_WORDS } from "./identities";

type Request = Pick<Definition, "publication" | "keyless_tables">;

function whyAppendOnly(table: IdentityLimits, { publication, keyless_tables }: Request): string | null {
  if (publication !== null) return "a source with a publication of its own alters no table";
  return keyless_tables === "append_only" ? 'keyless_tables is "append_only"' : obstacleToFull(table);
}

/** What becomes of the tables that have no replica identity. */
export async function checkReplicaIdentity(
  server: Server,
  tables: readonly TableSummary[],
  request: Request,
): Promise<PreflightCheck> {
  const { connection } = server;
  const oids = tables.filter(({ identity, partitioned }) => identity === "none" && !partitioned).map(({ oid }) => oid);
  const keyless = (await readIdentityLimits(connection, oids)).map((table) => ({
    ...table,
    reason: whyAppendOnly(table, request),
  }));
  const appendOnly = keyless.filter(({ reason }) => reason !== null);
  const madeFull = keyless.filter(({ reason }) => reason === null);
  const fullNote =
    madeFull.length > 0
      ? `Having no replica identity, ${namesOf(madeFull)} will be given REPLICA IDENTITY FULL for as long as that is needed, so each update and delete will log the whole old row.`
      : null;

  // A script must not undo what the user has chosen.
  const isChosen = request.publication === null && request.keyless_tables === "append_only";
  const sql = isChosen ? [] : appendOnly.flatMap((table) => safeIdentitySql(table, connection.major) ?? []);
  const named = listOf(appendOnly.map(({ sqlName, reason }) => `${sqlName} (${reason ?? ""})`));
  const outcome = check(
    "replica_identity",
    fullNote ?? "Every table has a replica identity, so its updates and deletes are replicated.",
    appendOnly.length > 0 && {
      level: "warning",
      message: `With no replica identity, ${named} will be append-only: inserts and truncates are replicated, updates and deletes are not.${fullNote ? ` ${fullNote}` : ""}`,
      fix:
        sql.length === appendOnly.length
          ? alterTables(writableSide(server), sql)
          : `If they are ever updated or deleted from, ${isChosen ? 'set keyless_tables to "full_identity", or ' : ""}give each ${IDENTITY_IN_WORDS}.`,
    },
  );
  return outcome.level === "ok" && fullNote ? { ...outcome, notable: true } : outcome;
}
