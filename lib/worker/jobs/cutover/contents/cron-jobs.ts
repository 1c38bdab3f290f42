/** pg_cron's jobs are copied switched off, so that none runs on both sides, and are switched on after the seal. */
import type { NotCarried } from "../../../../domain/jobs/cutover";
import type { Connection } from "../../../../postgres/connection";
import { quoteLiteral } from "../../../../postgres/quote";
import type { Row } from "./extension-rows";
import { refusalOf, substituteRole, type Sides } from "./sides";

export const JOBS_TABLE = "cron.job";
/** pg_cron writes its log even while the database is read-only. */
export const JOB_LOG = ["cron.job_run_details", "cron.runid_seq"];

export interface Jobs {
  rows: Row[];
  activeIds: string[];
  /** One that the user has switched on in the destination is the same job still. */
  asCopied: (row: Row) => Row;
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
    if (text !== null && column === "username") return substituteRole(text, sides.upstreamRole, sides.roles);
    return text === from[column] ? (to[column] ?? text) : text;
  };
  return { rows: rows.map((row) => asCopied(row).map((text, at) => adapt(text, columns[at]))), activeIds, asCopied };
}

/** In a transaction. */
export async function switchJobsOn(destination: Connection, ids: readonly string[]): Promise<NotCarried[]> {
  if (ids.length === 0) return [];
  const waiting = `NOT active AND jobid IN (${ids.map(quoteLiteral).join(", ")})`;
  const sql = `UPDATE ${JOBS_TABLE} SET active = true WHERE ${waiting};`;
  const reason = await refusalOf(destination, async () => {
    if (await destination.execute(`SELECT FROM ${JOBS_TABLE} WHERE ${waiting}`)) await destination.execute(sql);
  });
  if (reason === null) return [];
  const message = `Tidemark cannot switch pg_cron's jobs on (${reason}). Accept this, and run the SQL after the switch.`;
  return [{ code: "extension_jobs", message, sql }];
}
