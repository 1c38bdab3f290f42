/**
 * Takes tables from their baselines to the shapes that they had at one position, in one transaction and with no copy.
 *
 * The tables first only become more willing: they lose rules, and gain columns, filled as the upstream filled them. Their
 * parked changes are then converted to the new shape and replayed up to the position. There the rows are exactly those
 * that the upstream had when its new rules were read, so the rules can be added. The new baseline commits with it all.
 */
import { namesOf, vacateNames } from "../../../destination/names/temporary-names";
import { releaseNamesStatement } from "../../../destination/progress/progress";
import { BEGIN_WRITING } from "../../../destination/writer";
import type { Lsn } from "../../../domain/lsn";
import { TableError } from "../../../domain/problem";
import type { ExportRecord } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { runPipeline } from "../../../postgres/pipeline";
import { quoteIdentifier } from "../../../postgres/quote";
import { alterAfterMerge, alterBeforeMerge } from "../../../schema/ddl/alter-table";
import { createPrerequisites } from "../../../schema/ddl/prerequisites";
import { doubtfulLabels, findDoubtfulRows, findStrayLabel } from "../../../schema/diff/enum-labels";
import { columnsOnlyIn } from "../../../schema/diff/in-place";
import { readTargets } from "../../../schema/read/target";
import { schemaChanged } from "../../common/errors";
import { checkTargetCompatible } from "../../ledger/compatibility";
import type { Export } from "../../ledger/export";
import { forEachTable } from "../../ledger/holding";
import { outlastLocks } from "../../ledger/lock-waits";
import { countReplayed, replayParked, type Replayed } from "../../ledger/replay";
import type { Session } from "../../runtime/session";
import { resolveNameConflicts } from "../names/name-conflicts";
import { discardParkedOf } from "../tasks";
import { changeConverter } from "./convert";
import { changedMeanwhile, type Examined } from "./examine";

/** What the destination itself has against the change. Completes "The table is refreshed because ...". */
export async function findDestinationObstacle(
  loader: Connection,
  examined: readonly Examined[],
): Promise<string | null> {
  const targets = await readTargets(
    loader,
    examined.map(({ table }) => table.record.table),
  );
  for (const [place, { from, to }] of examined.entries()) {
    const target = targets[place];
    if (!target) return "it is missing in the destination";
    const isForeign = (name: string): boolean =>
      target.columns.some((column) => column.name === name) &&
      !from.shape.columns.some((column) => column.name === name);
    const early = columnsOnlyIn(to.shape, from.shape).find(({ name }) => isForeign(name));
    if (early) return `the destination already has a column ${quoteIdentifier(early.name)}, with values of its own`;
    const stray = await findStrayLabel(loader, from.shape, to.definition);
    if (stray) return `its parked rows may hold a former label of ${stray}`;
  }
  return null;
}

async function prepare(session: Session, loader: Connection, examined: readonly Examined[]): Promise<void> {
  await forEachTable(examined, async ({ table, from, to }) => {
    await resolveNameConflicts(session, loader, table, to.definition);
    // Making room for a parent may have renamed one of these very tables.
    if (examined.some((one) => one.table.record.baseline !== one.from)) throw changedMeanwhile();
    await createPrerequisites(loader, to.definition, from.definition);
  });
}

async function write(loader: Connection, examined: readonly Examined[], position: Lsn): Promise<Replayed[]> {
  const wanted = new Set(examined.flatMap(({ to }) => namesOf(to.definition)));
  const steps = await forEachTable(examined, async (one) => {
    const kept = new Set(namesOf(one.to.definition));
    const given = new Set(namesOf(one.from.definition).filter((name) => wanted.has(name) && !kept.has(name)));
    return { ...one, earlier: await vacateNames(loader, one.from.definition, given) };
  });
  await forEachTable(steps, ({ earlier, to, fills }) => alterBeforeMerge(loader, earlier, to.definition, fills));
  const replayed = await forEachTable(steps, async ({ table, from, to, fills }) => {
    const [found = null] = await readTargets(loader, [to.definition]);
    const into = {
      target: checkTargetCompatible(loader, to.definition, found),
      baseline: to,
      convert: changeConverter(from.shape, to.shape, fills),
    };
    const done = await replayParked(loader, table, into, { from: table.record.offset ?? position, to: position });
    const type = await findDoubtfulRows(loader, into.target, doubtfulLabels(from.shape, to.shape));
    if (type)
      throw new TableError(
        schemaChanged([`Rows hold new labels of type ${type}, which may have had each other's names.`]),
      );
    return done;
  });
  // Indexes and constraints cannot be added to a table whose deferred checks are outstanding.
  await loader.execute("SET CONSTRAINTS ALL IMMEDIATE");
  await forEachTable(steps, ({ earlier, to }) => alterAfterMerge(loader, earlier, to.definition));
  return replayed;
}

/** The stream must have reached `position`. */
export async function changeInPlace(
  session: Session,
  loader: Connection,
  { examined, position }: { examined: readonly Examined[]; position: Lsn },
  signal: AbortSignal,
): Promise<void> {
  const { ledger } = session;
  const tables = examined.map(({ table }) => table);
  await prepare(session, loader, examined);
  await runPipeline(loader, BEGIN_WRITING);
  const replayed = await outlastLocks(loader, tables, () => write(loader, examined, position));
  const noteFreed = await discardParkedOf(loader, tables, position);
  await ledger.exclusively(() => {
    signal.throwIfAborted();
    if (examined.some(({ table, from }) => !table.isReshaping || table.record.baseline !== from))
      throw changedMeanwhile();
    const changes = examined.map(({ table, to }, place): [Export, Partial<ExportRecord>] => {
      const { schema, name } = to.definition;
      const drift = table.record.drift + (replayed[place]?.drift ?? 0);
      const offset = (table.record.offset ?? 0n) > position ? table.record.offset : position;
      return [
        table,
        { status: "catching_up", error: null, proposal: null, baseline: to, table: { schema, name }, offset, drift },
      ];
    });
    return ledger.commit(loader, { changes, statements: [releaseNamesStatement(tables.map(({ id }) => id))] });
  });
  noteFreed();
  for (const [place, table] of tables.entries()) countReplayed(session, table, replayed[place]);
}
