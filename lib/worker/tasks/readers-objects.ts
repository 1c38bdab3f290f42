/**
 * Keeps what readers have built on tables through a step that would be refused because of it, or would leave it behind.
 *
 * PostgreSQL neither drops nor retypes a column under a view, and ties views and grants to a table, not to its name. So
 * the views are read as text and dropped before the step, and made again after it. A name that passes to another table
 * takes its views and grants along. All of it is in the step's transaction: a reader waits, and then finds the new view.
 */
import { TableFailure } from "../../destination/apply/apply-changes";
import { TableError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { quoteName, sameName, type QualifiedName } from "../../postgres/quote";
import { sqlStateOf } from "../../postgres/sqlstate";
import { succeedSql } from "../../schema/ddl/access-ddl";
import { isRefusal, observingDdl, runReadersDdl, type DdlObserver } from "../../schema/ddl/ddl-observer";
import * as remake from "../../schema/ddl/remake-views";
import { footingLost, underNewNames, type Redefinition } from "../../schema/ddl/view-footing";
import { readTableAccess, type TableAccess } from "../../schema/read/access";
import type { TargetTable } from "../../schema/read/types";
import { findDependentViews, inOrderOfCreation, readViews, type DependentView } from "../../schema/read/views";
import { culpritOf, forEachTable } from "../ledger/culprit";
import type { Export } from "../ledger/export";

/** What the step does for one table. */
export interface Disturbance {
  table: Export;
  /** Is told of the statements that are run on its account. */
  observer: DdlObserver | null;
  change: (Redefinition & { live: TargetTable }) | null;
  /** The name of another table, which passes to it. */
  takes: QualifiedName | null;
}

type Lifted = Disturbance & { view: remake.View };

/** How PostgreSQL refuses a statement that a view is in the way of. */
const VIEW_IN_THE_WAY = /^(0A000|2BP01)$/;

async function findViews(loader: Connection, { change, takes }: Disturbance): Promise<DependentView[]> {
  const footings = [
    change && footingLost(change, change.live),
    takes && { table: takes, columns: null, primaryKey: false },
  ];
  const views = [];
  for (const footing of footings) if (footing) views.push(...(await findDependentViews(loader, footing)));
  return views;
}

function forbiddenAmong(views: readonly DependentView[]): DependentView | undefined {
  return views.find(({ missingGrants }) => missingGrants.length > 0);
}

function observed<One extends Disturbance>(
  loader: Connection,
  all: readonly One[],
  step: (one: One) => Promise<void>,
): Promise<unknown> {
  return forEachTable(all, (one) => observingDdl(loader, one.observer, () => step(one)));
}

/** Gives them in the order in which they are to be made again. */
async function dropViews(
  loader: Connection,
  disturbances: readonly Disturbance[],
  found: readonly (Disturbance & { views: DependentView[] })[],
): Promise<Lifted[]> {
  const ordered = inOrderOfCreation(found.flatMap((one) => one.views.map((view) => ({ ...one, ...view, view }))));
  if (ordered.length === 0) return [];
  // From the top down, as a reader locks them.
  await observed(loader, ordered.toReversed(), ({ view }) => remake.lockView(loader, view));
  const isTaken = (name: QualifiedName): boolean => disturbances.some(({ takes }) => takes && sameName(takes, name));
  const followed = disturbances.flatMap(({ change }) => (change && !isTaken(change.from) ? change : []));
  const oids = ordered.map(({ oid }) => oid);
  const definitions = await underNewNames(loader, followed, () => readViews(loader, oids));
  const lifted = ordered.flatMap((one) => {
    const definition = definitions.get(one.oid);
    return definition ? { ...one, view: { ...one.view, ...definition } } : [];
  });
  for (const step of [remake.dropRules, remake.dropView])
    await observed(loader, lifted.toReversed(), ({ view }) => step(loader, view));
  return lifted;
}

async function passAccess(loader: Connection, name: QualifiedName, former: TableAccess): Promise<void> {
  const present = await readTableAccess(loader, name);
  if (!present || present.oid === former.oid) return;
  const statements = succeedSql(name, former, present);
  await runReadersDdl(loader, statements, statements.join(";\n")).catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
    throw new TableError({
      code: "cannot_reshape",
      message: `The owner, grants and policies of ${quoteName(name)} cannot pass to the table that takes its name: ${error.message}.`,
      hint: "Change the former table's in the destination so that they fit both. The table then goes on by itself.",
    });
  });
}

/** In the caller's transaction. */
export async function keepingReadersObjects<Result>(
  loader: Connection,
  disturbances: readonly Disturbance[],
  step: () => Promise<Result>,
  { populates = true } = {},
): Promise<Result> {
  const found = await forEachTable(disturbances, async (one) => {
    const views = await findViews(loader, one);
    const forbidden = forbiddenAmong(views);
    // Nothing would refuse the step, and the view would silently stay with the former table.
    if (forbidden && one.takes && !one.observer?.rehearsal) throw remake.notPermitted(forbidden);
    return { ...one, views, forbidden, former: one.takes && (await readTableAccess(loader, one.takes)) };
  });
  const lifted = await dropViews(
    loader,
    disturbances,
    found.filter(({ forbidden }) => !forbidden),
  );

  // Whether a view that must stay is really in the way is left to the server.
  const result = await step().catch((error: unknown) => {
    const culprit = culpritOf(
      error,
      disturbances.map(({ table }) => table),
    );
    const forbidden = found.find(({ table }) => table === culprit)?.forbidden;
    if (!forbidden || !VIEW_IN_THE_WAY.test(sqlStateOf(error) ?? "")) throw error;
    throw new TableFailure(culprit, remake.notPermitted(forbidden));
  });

  await observed(loader, found, async ({ takes, former }) => {
    if (takes && former) await passAccess(loader, takes, former);
  });
  const filling = populates ? [remake.populateView] : [];
  for (const next of [remake.createView, remake.completeView, ...filling, remake.renouncePrivileges])
    await observed(loader, lifted, ({ view }) => next(loader, view));
  return result;
}
