/** Runs a schema plan's actions in the destination. One that the server refuses is reported, and stops no other. */
import { isRefusal } from "../../catalog/ddl-runner";
import { underGrantPolicy } from "../../catalog/default-grants";
import type { NotCarried, UpstreamObject } from "../../domain/cutover";
import { messageOf } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { sqlStateOf } from "../../postgres/sqlstate";
import type { Action, SchemaPlan } from "./plan-types";
import { guardOf } from "./row-guards";

/** A relation, object, function or schema of that name exists: an interrupted run made it. */
const DUPLICATES = ["42P07", "42710", "42723", "42P06"];
/** A column that is not published. */
const UNDEFINED_COLUMN = "42703";
const OUT_OF_LOCKS = "53200";

function rejectionOf({ object, kind, sql }: Action, error: unknown): NotCarried | null {
  if (!isRefusal(error)) throw error;
  if (DUPLICATES.includes(error.code ?? "")) return null;
  const verb = {
    install: "create",
    own: "set the owner of",
    close: "take rights from",
    fill: "fill",
    validate: "validate",
  }[kind];
  return {
    code: kind === "validate" ? "not_validated" : "rejected",
    message: `The destination could not ${verb} ${object.label}: ${messageOf(error)}.`,
    sql,
    blocks: kind !== "validate" && object.type !== "COMMENT" && error.code !== UNDEFINED_COLUMN,
  };
}

/** Runs actions in turn, and withholds those whose guards are lacking. */
class Outcome {
  private readonly refused: NotCarried[] = [];
  private readonly withheld = new Map<string, string[]>();

  constructor(private readonly lacking: Set<string>) {}

  /** False if it was refused. */
  async run(action: Action, execute: () => Promise<unknown>): Promise<boolean> {
    const { object, kind, sql, guards = [] } = action;
    try {
      if (guards.some((guard) => this.lacking.has(guard)))
        this.withheld.set(object.label, [...(this.withheld.get(object.label) ?? []), sql]);
      else await execute();
      return true;
    } catch (error) {
      const rejection = rejectionOf(action, error);
      if (rejection) {
        this.refused.push(rejection);
        this.lacking.add(guardOf(kind, object));
      }
      return false;
    }
  }

  get rejections(): NotCarried[] {
    const withheld = [...this.withheld].map(([label, statements]) => ({
      code: "access_withheld",
      message: `${label} would show rows that the upstream's row security hides, since a policy or an owner is not carried. Mend that first.`,
      sql: statements.join("\n"),
    }));
    return [...this.refused, ...withheld];
  }
}

/** Each in a transaction of its own, so that no lock is held for long. They are durable once this returns. */
export async function install(
  destination: Connection,
  { lacking }: SchemaPlan,
  actions: readonly Action[],
): Promise<NotCarried[]> {
  const outcome = new Outcome(lacking);
  for (const action of actions)
    await outcome.run(action, () =>
      destination.execute(`SET LOCAL synchronous_commit = off; ${underGrantPolicy(destination, action.sql)}`),
    );
  // A commit that waits for the disk takes the earlier ones with it.
  await destination.execute("UPDATE tidemark.format SET version = version");
  return outcome.rejections;
}

/** Finds out what would be refused, in a transaction that is rolled back. It reads no table through. */
export async function tryOut(destination: Connection, plan: SchemaPlan): Promise<NotCarried[]> {
  const outcome = new Outcome(new Set(plan.lacking));
  await destination.execute("BEGIN");
  try {
    for (const action of [...plan.early, ...plan.paused].filter(({ kind }) => kind !== "validate"))
      if (!(await outcome.run(action, () => destination.execute(`SAVEPOINT action; ${action.sql}\n; RELEASE action`))))
        await destination.execute("ROLLBACK TO action; RELEASE action");
  } catch (error) {
    // One transaction cannot lock a schema of many thousand objects. The rest is then not tried.
    if (sqlStateOf(error) !== OUT_OF_LOCKS) throw error;
  } finally {
    await destination.rollback();
  }
  return outcome.rejections;
}

/** Those of the materialized views that the destination has, with no rows yet. */
export async function findUnfilled(
  destination: Connection,
  views: readonly UpstreamObject[],
): Promise<UpstreamObject[]> {
  if (views.length === 0) return [];
  const rows = await destination.rows<{ name: string }>(
    "SELECT name FROM unnest($1::text[]) name JOIN pg_class ON oid = to_regclass(name) WHERE NOT relispopulated",
    [views.map(({ relation }) => relation)],
  );
  const names = new Set(rows.map(({ name }) => name));
  return views.filter(({ relation }) => names.has(String(relation)));
}

/** One whose owner is subject to row security gets the rows that this role may see. */
export async function fillViews(
  destination: Connection,
  plan: SchemaPlan,
  views: readonly UpstreamObject[],
): Promise<NotCarried[]> {
  const actions = views.map((object): Action => {
    const guards = plan.guards.get(object.id);
    // The functions that a view calls may use names without a schema.
    const settings = `SET LOCAL search_path TO DEFAULT;${guards ? " SET LOCAL row_security = on;" : ""}`;
    return { object, kind: "fill", sql: `${settings} REFRESH MATERIALIZED VIEW ${String(object.relation)};`, guards };
  });
  return actions.length > 0 ? install(destination, plan, actions) : [];
}
