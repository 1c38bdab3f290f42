import { readApprovals } from "../../../destination/progress/approvals";
import { approvalIdOf, makePlan, planKeyOf } from "../../../export/plan";
import { gapOf, offsetOf, planOf, type Plan } from "../../../export/states";
import { mergeOrigin, type ValueOrigin } from "../../../schema/ddl/alter-columns";
import type { Export } from "../../ledger/export";
import { recordEvents } from "../../ledger/scope";
import type { TaskContext } from "../context";
import type { Statements } from "./alter-tables";
import type { Examined } from "./examine";
import { rehearse } from "./rehearse";

export type Plans = Map<Export, Plan>;

/** The plans that the tables bring along, if those still fit. One that refreshes fits whether or not it has to. */
function standingPlans(examined: readonly Examined[], mustRefresh: boolean): Plans | null {
  const plans = examined.flatMap((one) => {
    const plan = planOf(one.table.state);
    return plan?.key === planKeyOf(one) ? [[one.table, plan] as const] : [];
  });
  const refreshing = plans.filter(([, { refreshReason }]) => refreshReason !== null).length;
  const fit = plans.length === examined.length && (refreshing === plans.length || (refreshing === 0 && !mustRefresh));
  return fit ? new Map(plans) : null;
}

/** Relatives take turns step by step. So that their lists read in the true order, a statement never goes to an earlier list. */
function shareOut(ddl: Statements, tables: readonly Export[]): string[][] {
  const lists = tables.map((): string[] => []);
  let place = 0;
  for (const { table, sql } of ddl) lists[(place = Math.max(place, tables.indexOf(table)))]?.push(sql);
  return lists;
}

async function newPlans(
  context: TaskContext,
  examined: readonly Examined[],
  refreshReason: string | null,
  signal: AbortSignal,
): Promise<Plans> {
  const originOf = ({ keepsRows, fills }: Examined): ValueOrigin =>
    refreshReason === null ? fills : mergeOrigin(keepsRows);
  const ddl = await rehearse(
    context,
    examined.map((one) => ({ ...one, origin: originOf(one) })),
    signal,
  );
  const lists = shareOut(
    ddl,
    examined.map(({ table }) => table),
  );
  return new Map(
    examined.map((one, place) => [
      one.table,
      makePlan(one, lists[place] ?? [], refreshReason === null ? null : (one.obstacle ?? refreshReason)),
    ]),
  );
}

/** A table with a gap is refreshed in any case, so only its statements are in question. */
function needsApproval([{ state }, { ddl, changes }]: [Export, Plan]): boolean {
  return ddl.length > 0 || (changes.length > 0 && gapOf(state) === null);
}

/** Gives the plans of related tables if they may run. Otherwise it has them shown, and gives null. */
export async function seekApproval(
  context: TaskContext,
  examined: readonly Examined[],
  refreshReason: string | null,
  signal: AbortSignal,
): Promise<Plans | null> {
  const { connections, ledger } = context;
  const plans =
    standingPlans(examined, refreshReason !== null) ?? (await newPlans(context, examined, refreshReason, signal));
  if (![...plans].some(needsApproval)) return plans;
  const approvalId = approvalIdOf(
    [...plans].map(([{ id, state }, plan]) => ({ mark: `${id} ${offsetOf(state, 0n)}`, plan })),
  );
  const approved = await connections.writers.use(signal, (writer) => readApprovals(writer, ledger.fence.sourceId));
  if (approved.has(approvalId)) return plans;
  await recordEvents(
    context,
    [...plans].map(([table, plan]) => [table, { type: "proposed", plan, approvalId }]),
  );
  return null;
}
