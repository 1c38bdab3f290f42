import type { PreflightCheck } from "../../domain/views/view";
import { listForeignKeys } from "../../schema/read/tables";
import type { TableSummary } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import type { UpstreamTables } from "../tables/upstream-tables";
import { namesOf } from "../wording";
import { alterTables, failed, writableSide } from "./check";
import { IDENTITY_IN_WORDS, planIdentities, type PublicationChange } from "./identities";

export interface LoggingPlan {
  wanted: readonly TableSummary[];
  /** They and the unlogged tables that they refer to, in the order of logging. */
  tables: TableSummary[];
  sql: string[];
  /** What the user must do first, as a sentence. */
  obstacle: string | null;
}

/** A logged table may not refer to an unlogged one. `stuck` are in a circle of references, or behind one. */
function orderByReferences(
  wanted: readonly TableSummary[],
  unlogged: readonly TableSummary[],
  keys: readonly { from: number; to: number }[],
): { ordered: TableSummary[]; stuck: TableSummary[] } {
  const byOid = new Map(unlogged.map((table) => [table.oid, table]));
  const targets = new Map<number, TableSummary[]>();
  for (const { from, to } of keys) {
    const target = from === to ? undefined : byOid.get(to);
    if (target) targets.set(from, [...(targets.get(from) ?? []), target]);
  }
  const left = new Set(wanted);
  for (const { oid } of left) for (const target of targets.get(oid) ?? []) left.add(target);
  const ordered: TableSummary[] = [];
  for (;;) {
    const ready = [...left].filter(({ oid }) => !targets.get(oid)?.some((target) => left.has(target)));
    if (ready.length === 0) return { ordered, stuck: [...left] };
    for (const table of ready) left.delete(table);
    ordered.push(...ready);
  }
}

export async function planLogging(
  { connection }: Server,
  catalog: UpstreamTables,
  wanted: readonly TableSummary[],
  change: PublicationChange | null,
): Promise<LoggingPlan> {
  if (wanted.length === 0) return { wanted, tables: [], sql: [], obstacle: null };
  const unlogged = catalog.all.filter((table) => table.unlogged);
  const { ordered, stuck } = orderByReferences(wanted, unlogged, await listForeignKeys(connection));
  const partitioned = ordered.filter((table) => table.partitioned);
  const identities = await planIdentities(
    connection,
    ordered.map(({ oid }) => oid),
    change,
  );
  const obstacles = [
    stuck.length > 0 &&
      `Foreign keys among ${namesOf(stuck)} form a circle, so none of them can be logged first: drop one key for the while.`,
    partitioned.length > 0 &&
      `A foreign key refers to ${namesOf(partitioned)}, which is partitioned and so cannot be made logged: create it anew.`,
    identities.unmendable.length > 0 &&
      `Once logged, ${namesOf(identities.unmendable)} would be published, and updates would fail: first give each ${IDENTITY_IN_WORDS}.`,
  ];
  return {
    wanted,
    tables: ordered,
    sql: [...identities.sql, ...ordered.map(({ sqlName }) => `ALTER TABLE ${sqlName} SET LOGGED;`)],
    obstacle: obstacles.filter(Boolean).join(" ") || null,
  };
}

/** An unlogged table is not replicated, which is an error only where it was asked for by name. */
export function reportUnlogged(upstream: Server, plan: LoggingPlan, level: "error" | "warning"): PreflightCheck {
  const { wanted, tables, sql, obstacle } = plan;
  const referred = tables.filter((table) => !wanted.includes(table));
  const cause = `Unlogged tables write no WAL, so ${namesOf(wanted)} ${level === "error" ? "cannot be replicated" : "will be copied only in the pause of a cutover"}.`;
  const cost = `Logging a table rewrites it under an exclusive lock${referred.length > 0 ? `, and foreign keys require it of ${namesOf(referred)} too` : ""}.`;
  return failed("unlogged_table", {
    level,
    message: `${cause} ${cost}`,
    fix: obstacle ? `${obstacle} Then run ALTER TABLE ... SET LOGGED.` : alterTables(writableSide(upstream), sql),
  });
}
