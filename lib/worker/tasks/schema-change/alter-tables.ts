/** The one order in which tables are altered around the writing of their rows: in place, in a refresh, and in a rehearsal. */
import { isDeepStrictEqual } from "node:util";
import { indexNamesGivenUp, namesOf, vacateNames } from "../../../destination/names/temporary-names";
import type { SchemaChange } from "../../../export/plan";
import type { Connection } from "../../../postgres/connection";
import { quoteName, sameName } from "../../../postgres/quote";
import type { ValueOrigin } from "../../../schema/ddl/alter-columns";
import { detachLeaving, alterAfterMerge, alterBeforeMerge, shedPartitionRules } from "../../../schema/ddl/alter-table";
import { createTable, finishTable } from "../../../schema/ddl/create-table";
import { observingDdl, runDdl, type Rehearsal, type DdlObserver } from "../../../schema/ddl/ddl-observer";
import { lendIdentity } from "../../../schema/ddl/lend-identity";
import { lineOf } from "../../../schema/read/ancestors";
import { forEachTable } from "../../ledger/culprit";
import type { Export } from "../../ledger/export";
import type { Takeovers } from "../names/takeovers";
import { keepingReadersObjects } from "../readers-objects";

export interface Alteration extends SchemaChange {
  table: Export;
  origin: ValueOrigin;
}

/** In the order in which they ran. A table whose definition stays has none, even if it is created again. */
export type Statements = { table: Export; sql: string }[];

export function statementsOf(ddl: Statements, table: Export): string[] {
  return ddl.flatMap((statement) => (statement.table === table ? statement.sql : []));
}

export function recordingInto(ddl: Statements, table: Export, rehearsal: Rehearsal | null): DdlObserver {
  return { rehearsal, ran: (statements) => ddl.push(...statements.map((sql) => ({ table, sql }))) };
}

export function isAltered({ from, to }: Pick<SchemaChange, "from" | "to">): boolean {
  return from !== to && !isDeepStrictEqual(from.destination, to.destination);
}

/** All tables have their rows before any gets its constraints, since partitions of one table change together. */
async function alterAround<Written>(
  loader: Connection,
  alterations: readonly Alteration[],
  takeovers: Takeovers,
  writeRows: () => Promise<Written>,
  /** Of those whose definitions change. */
  observers: ReadonlyMap<Export, DdlObserver>,
): Promise<Written> {
  const each = <One extends Alteration, Result>(
    all: readonly One[],
    step: (one: One) => Promise<Result>,
  ): Promise<Result[]> =>
    forEachTable(all, (one) => observingDdl(loader, observers.get(one.table) ?? null, () => step(one)));

  await takeovers.vacate(loader);
  const wanted = new Set(alterations.flatMap(({ to }) => lineOf(to.destination).flatMap(namesOf)));
  const vacated = await each(alterations, async (one) => {
    const [from, to] = [one.from.destination, one.to.destination];
    const givenUp = [...indexNamesGivenUp(from, to), ...(sameName(from, to) ? [] : [quoteName(from)])];
    return { ...one, earlier: await vacateNames(loader, from, new Set(givenUp.filter((name) => wanted.has(name)))) };
  });
  await takeovers.renameTradedParents(loader, observers);
  await each(vacated, async ({ earlier, to, origin }) => {
    if (typeof origin === "string") await shedPartitionRules(loader, earlier, to.destination);
    await detachLeaving(loader, earlier, to.destination);
  });
  await each(vacated, ({ earlier, to, live, origin }) =>
    live ? alterBeforeMerge(loader, earlier, to.destination, origin) : createTable(loader, to.destination),
  );
  const loosened = await each(vacated, async (one) => ({
    ...one,
    restoring: observers.has(one.table) ? await lendIdentity(loader, one.to.destination) : [],
  }));

  const written = await writeRows();
  // Indexes and constraints cannot be added to a table whose deferred checks are outstanding.
  await loader.execute("SET CONSTRAINTS ALL IMMEDIATE");
  await each(loosened, async ({ earlier, to, live, restoring }) => {
    await runDdl(loader, restoring);
    await (live ? alterAfterMerge(loader, earlier, to.destination) : finishTable(loader, to.destination));
  });
  return written;
}

/** In the caller's transaction, which must commit with the entry of `takeovers`. */
export async function alterTables<Written>(
  loader: Connection,
  alterations: readonly Alteration[],
  takeovers: Takeovers,
  writeRows: () => Promise<Written>,
  rehearsal: Rehearsal | null = null,
): Promise<{ written: Written; ddl: Statements }> {
  const ddl: Statements = [];
  const observers = new Map(
    alterations.filter(isAltered).map(({ table }) => [table, recordingInto(ddl, table, rehearsal)]),
  );
  await takeovers.survey(loader);
  await takeovers.renameLoneParents(loader, observers);
  const disturbances = alterations.map(({ table, from, to, live }) => ({
    table,
    observer: observers.get(table) ?? null,
    change: live && observers.has(table) ? { from: from.destination, to: to.destination, live } : null,
    takes: takeovers.takenBy(table),
  }));
  const ofParents = takeovers
    .takenByParents()
    .map(({ table, takes }) => ({ table, observer: observers.get(table) ?? null, change: null, takes }));
  const written = await keepingReadersObjects(loader, [...ofParents, ...disturbances], () =>
    alterAround(loader, alterations, takeovers, writeRows, observers),
  );
  return { written, ddl };
}
