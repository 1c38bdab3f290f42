/** pg_cron's jobs are copied switched off, so that none runs on both sides, and are switched on after the seal. */
import type { NotCarried } from "../../../../domain/jobs/cutover";
import type { Connection } from "../../../../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../../../../postgres/quote";
import { reachesAllRowsSql } from "../../../../upstream/cutover/contents";
import type { Row } from "./extension-rows";
import { createRoleSql, ourRoleFor, refusalOf, type Sides } from "./sides";

export const JOBS_TABLE = "cron.job";
/** pg_cron writes its log even while the database is read-only. */
export const JOB_LOG = ["cron.job_run_details", "cron.runid_seq"];

export interface Jobs {
  rows: Row[];
  activeIds: string[];
  notCarried: NotCarried[];
  /** One that the user has switched on in the destination is the same job still. */
  asCopied: (row: Row) => Row;
}

function missingUser(role: string): NotCarried {
  return {
    code: "missing_role",
    message: `The destination has no role ${quoteIdentifier(role)}, so its pg_cron jobs would fail.`,
    sql: `${createRoleSql(role)}\n-- pg_cron runs a job only for a role that may log in.\nALTER ROLE ${quoteIdentifier(role)} LOGIN;`,
  };
}

/** A job names the server, database and role that it runs with, and must not go on using the upstream's. */
export async function adaptJobs(sides: Sides, columns: readonly string[], rows: readonly Row[]): Promise<Jobs> {
  const place = "SELECT current_database() AS database, current_setting('port') AS nodeport";
  const from = await sides.upstream.row<Record<string, string>>(place);
  const to = await sides.destination.row<Record<string, string>>(place);
  const [id, active] = [columns.indexOf("jobid"), columns.indexOf("active")];
  const activeIds = rows.filter((row) => row[active] === "true").map((row) => String(row[id]));
  const asCopied = (row: Row): Row => (activeIds.includes(String(row[id])) ? row.with(active, "false") : row);
  const adapt = (text: string | null, column = ""): string | null => {
    if (text !== null && column === "username") return ourRoleFor(text, sides.upstreamRole, sides.roles);
    return text === from[column] ? (to[column] ?? text) : text;
  };
  const adapted = rows.map((row) => asCopied(row).map((text, at) => adapt(text, columns[at])));
  const users = new Set(adapted.flatMap((row) => row[columns.indexOf("username")] ?? []));
  const notCarried = [...users].filter((user) => !sides.roles.byName.has(user)).map(missingUser);
  return { rows: adapted, activeIds, notCarried, asCopied };
}

const UNSWITCHED = "Tidemark's role may not switch pg_cron's jobs on.";

/** They reach this one column. A role that could write a whole job could run it as a superuser. */
const SWITCHING_GRANTS_SQL = `
  SELECT concat_ws(E'\\n',
    CASE WHEN NOT has_column_privilege(c.oid, 'active', 'UPDATE') THEN format('GRANT UPDATE (active) ON ${JOBS_TABLE} TO %I;', current_user) END,
    CASE WHEN NOT ${reachesAllRowsSql("w")}
      THEN format('CREATE POLICY %I ON ${JOBS_TABLE} FOR UPDATE TO %I USING (true);', 'tidemark_switches_' || current_user, current_user) END) AS grants
  FROM pg_class c WHERE oid = $1`;

/** Before the seal. `table` is the OID of the destination's. */
export async function checkMaySwitchJobs(destination: Connection, table: number): Promise<NotCarried[]> {
  const { grants } = await destination.row<{ grants: string }>(SWITCHING_GRANTS_SQL, [table]);
  if (grants === "") return [];
  return [
    { code: "extension_jobs", message: UNSWITCHED, sql: `-- This can be taken back after the cutover.\n${grants}` },
  ];
}

/** After the seal. Its item takes the place of that of `checkMaySwitchJobs`, since no later cutover will use a grant. */
export async function switchJobsOn(destination: Connection, ids: readonly string[]): Promise<NotCarried[]> {
  if (ids.length === 0) return [];
  const waiting = `NOT active AND jobid IN (${ids.map(quoteLiteral).join(", ")})`;
  const sql = `UPDATE ${JOBS_TABLE} SET active = true WHERE ${waiting};`;
  const anyWaits = async (): Promise<boolean> =>
    (await destination.execute(`SELECT FROM ${JOBS_TABLE} WHERE ${waiting}`)) > 0;
  let isDone = false;
  const switchOn = async (): Promise<void> => {
    if (await anyWaits()) await destination.execute(sql);
    // Row security passes over jobs with no error.
    isDone = !(await anyWaits());
  };
  return destination.transaction(async () => {
    await refusalOf(destination, switchOn);
    return isDone ? [] : [{ code: "extension_jobs", message: UNSWITCHED, sql }];
  }, "BEGIN; SET LOCAL row_security = on");
}
