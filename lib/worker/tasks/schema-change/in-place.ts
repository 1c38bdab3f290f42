/**
 * Takes tables from their baselines to the shapes that they had at one position, in one transaction and with no copy.
 *
 * The tables first only become more willing: they lose rules, and gain columns, filled as the upstream filled them. Their
 * parked changes are then converted to the new shape and replayed up to the position. There the rows are exactly those
 * that the upstream had when its new rules were read, so the rules can be added. The new baseline commits with it all.
 */
import { withFormerLabels } from "../../../destination/progress/enum-labels";
import { releaseNamesStatement } from "../../../destination/progress/exports";
import type { Lsn } from "../../../domain/lsn";
import { TableError } from "../../../domain/problem";
import type { Connection } from "../../../postgres/connection";
import { createPrerequisites } from "../../../schema/ddl/prerequisites";
import { doubtfulLabels, findDoubtfulRows } from "../../../schema/diff/enum-labels";
import { readTargets } from "../../../schema/read/target";
import { changedMeanwhile, schemaChanged } from "../../common/errors";
import { checkTargetCompatible } from "../../ledger/compatibility";
import { forEachTable } from "../../ledger/culprit";
import { Replay, groupOf } from "../../ledger/replay";
import type { ReplayContext } from "../context";
import { outlastLocks } from "../lock-waits";
import { warnOfLeftBehind } from "../names/former-names";
import { resolveNameConflicts, yieldToSuccessor } from "../names/name-conflicts";
import { Takeovers } from "../names/takeovers";
import { alterTables } from "./alter-tables";
import { changeConverter } from "./convert";
import type { Examined } from "./examine";
import type { Permit } from "./permit";

async function replayConverted(
  loader: Connection,
  replay: Replay,
  { table, from, to, fills }: Examined,
): Promise<void> {
  const [found = null] = await readTargets(loader, [to.destination]);
  const target = checkTargetCompatible(loader, to.destination, found);
  await replay.applyTo(table, { target, baseline: to, convert: changeConverter(from.shape, to.shape, fills) });
  const type = await findDoubtfulRows(loader, target, doubtfulLabels(from.shape, to.shape));
  if (type)
    throw new TableError(
      schemaChanged([`Rows hold new labels of type ${type}, which may have had each other's names.`]),
    );
}

/** The steps that commit by themselves. Throws if the rest must wait for a table that takes one of their names. */
export async function prepareChange(
  context: ReplayContext,
  loader: Connection,
  examined: readonly Examined[],
  permit: Permit,
): Promise<void> {
  await forEachTable(examined, (one) =>
    permit.prepare(one.table, one, loader, async () => {
      await resolveNameConflicts(context, loader, one.table, one.to.destination);
      // Another table's task may have renamed an index of one of these.
      if (examined.some(({ table, from }) => table.record.baseline !== from)) throw changedMeanwhile();
      const wanted = await withFormerLabels(loader, context.ledger.fence.sourceId, one.to.destination);
      await createPrerequisites(loader, wanted, one.from.destination);
    }),
  );
  await yieldToSuccessor(context, loader, ...examined);
}

/** The stream must have reached `position`. */
export async function changeInPlace(
  context: ReplayContext,
  loader: Connection,
  { examined, position }: { examined: readonly Examined[]; position: Lsn },
  permit: Permit,
): Promise<void> {
  await prepareChange(context, loader, examined, permit);
  const takeovers = Takeovers.forTables(
    context,
    examined.map(({ table, to }) => [table, to.destination]),
  );
  const tables = examined.map(({ table }) => table);
  const alterations = examined.map((one) => ({ ...one, origin: one.fills }));
  const replay = await Replay.begin(context, loader, position);
  const { ddl } = await outlastLocks(loader, tables, () =>
    alterTables(loader, alterations, takeovers, () =>
      forEachTable(examined, (one) => replayConverted(loader, replay, one)),
    ),
  );
  permit.checkStatements(ddl);
  const group = groupOf(tables);
  await replay.commit(
    examined.map(({ table, from, to }) => [
      table,
      (reached) => ({ type: "changed_in_place", from, baseline: to, group, ...reached }),
    ]),
    () => ({ ...takeovers.entry(), statements: [releaseNamesStatement(tables.map(({ id }) => id))] }),
  );
  await takeovers.announce(loader);
  // The change has committed, so a failure here must not pass for its own.
  await warnOfLeftBehind(context, loader, examined).catch(() => undefined);
}
