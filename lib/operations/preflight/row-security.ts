import type { PreflightCheck } from "../../domain/views/view";
import type { Server } from "../sources/connections/request-connections";
import { namesOf } from "../wording";
import { check, writableSide, type Fix } from "./check";

/** Signs that others use Tidemark's role. In the destination it is normal for that role to own tables. */
const SHARING_SQL = `
  SELECT CASE
    WHEN $1 AND EXISTS (SELECT FROM pg_class WHERE relowner = me.oid AND relrowsecurity) THEN 'owns tables with row security'
    WHEN EXISTS (SELECT FROM pg_policy WHERE me.oid = ANY (polroles)) THEN 'is named in a policy'
    WHEN EXISTS (SELECT FROM pg_stat_activity WHERE usesysid = me.oid AND backend_type = 'client backend'
                 AND NOT starts_with(application_name, 'tidemark')) THEN 'has sessions that are not Tidemark''s' END AS sign
  FROM pg_roles me WHERE rolname = current_user`;

export async function checkRowSecurity(
  server: Server,
  filtered: readonly { sqlName: string }[],
): Promise<PreflightCheck> {
  return check(
    server.side === "destination" ? "destination_row_security" : "row_security",
    `No row security policy in the ${server.side} applies to Tidemark.`,
    filtered.length > 0 && {
      message: `In the ${server.side}, row security would hide rows of ${namesOf(filtered)} from the role ${server.sqlRole}.`,
      fix: await bypassFix(server),
    },
  );
}

/** BYPASSRLS would show every row to an application that logs in under the same role. */
async function bypassFix(server: Server): Promise<Fix> {
  const { connection, side, sqlRole } = server;
  const sql = `ALTER ROLE ${sqlRole} BYPASSRLS;`;
  const { sign } = await connection.row<{ sign: string | null }>(SHARING_SQL, [side !== "destination"]);
  if (sign === null) return { on: writableSide(server), sql: [sql] };
  return (
    `The role ${sqlRole} ${sign}, so an application may rely on row security under it. Give Tidemark a role of its own ` +
    `that has BYPASSRLS and is a member of ${sqlRole}. Only if nothing else uses ${sqlRole}, run: ${sql}`
  );
}
