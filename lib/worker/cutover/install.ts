/** Runs a schema plan's actions in the destination. One that the server refuses is reported, and stops no other. */
import { isRefusal } from "../../catalog/ddl-runner";
import type { NotCarried, UpstreamObject } from "../../domain/cutover";
import { messageOf } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { sqlStateOf } from "../../postgres/sqlstate";
import { GUARDS_ROWS, type Action, type SchemaPlan } from "./schema-plan";

/** A relation, object, function or schema of that name exists: an interrupted run made it. */
const DUPLICATES = ["42P07", "42710", "42723", "42P06"];
/** A column that is not published. */
const UNDEFINED_COLUMN = "42703";
const OUT_OF_LOCKS = "53200";

export interface Rejection extends NotCarried {
  /** Without it the destination would take writes that the upstream refuses, or miss their effects. */
  isVital: boolean;
}

function rejectionOf({ object, kind, sql }: Action, error: unknown): Rejection | null {
  if (!isRefusal(error)) throw error;
  if (DUPLICATES.includes(error.code ?? "")) return null;
  const verb = { install: "create", own: "set the owner of", fill: "fill", validate: "validate" }[kind];
  return {
    code: kind === "validate" ? "not_validated" : "rejected",
    message: `The destination could not ${verb} ${object.label}: ${messageOf(error)}.`,
    sql,
    isVital: GUARDS_ROWS.includes(object.type) && object.choice !== null && error.code !== UNDEFINED_COLUMN,
  };
}

/** Each in a transaction of its own, so that no lock is held for long. They are durable once this returns. */
export async function install(destination: Connection, actions: readonly Action[]): Promise<Rejection[]> {
  const rejections: (Rejection | null)[] = [];
  for (const action of actions)
    await destination
      .execute(`SET LOCAL synchronous_commit = off; ${action.sql}`)
      .catch((error: unknown) => rejections.push(rejectionOf(action, error)));
  // A commit that waits for the disk takes the earlier ones with it.
  await destination.execute("UPDATE tidemark.format SET version = version");
  return rejections.filter((rejection) => rejection !== null);
}

/** Finds out what would be refused, in a transaction that is rolled back. It reads no table through. */
export async function tryOut(destination: Connection, plan: SchemaPlan): Promise<Rejection[]> {
  const rejections: (Rejection | null)[] = [];
  await destination.execute("BEGIN");
  try {
    for (const action of [...plan.early, ...plan.paused].filter(({ kind }) => kind !== "validate"))
      await destination.execute(`SAVEPOINT action; ${action.sql}\n; RELEASE action`).catch(async (error: unknown) => {
        rejections.push(rejectionOf(action, error));
        await destination.execute("ROLLBACK TO action; RELEASE action");
      });
  } catch (error) {
    // One transaction cannot lock a schema of many thousand objects. The rest is then not tried.
    if (sqlStateOf(error) !== OUT_OF_LOCKS) throw error;
  } finally {
    await destination.rollback();
  }
  return rejections.filter((rejection) => rejection !== null);
}

/** Fills those of the materialized views that exist and, unless `again`, are still empty. Gives the ones that it filled. */
export async function fillViews(
  destination: Connection,
  views: readonly UpstreamObject[],
  again: boolean,
): Promise<{ filled: UpstreamObject[]; rejections: Rejection[] }> {
  const filled: UpstreamObject[] = [];
  for (const view of views)
    if (
      await destination.execute("SELECT FROM pg_class WHERE oid = to_regclass($1) AND (NOT relispopulated OR $2)", [
        view.relation,
        again,
      ])
    )
      filled.push(view);
  // The functions that a view calls may use names without a schema.
  const actions = filled.map((object): Action => ({
    object,
    kind: "fill",
    sql: `SET LOCAL search_path TO DEFAULT; REFRESH MATERIALIZED VIEW ${String(object.relation)};`,
  }));
  return { filled, rejections: actions.length > 0 ? await install(destination, actions) : [] };
}
