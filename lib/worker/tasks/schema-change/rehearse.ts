/**
 * Finds the statements of a schema change by running it in a transaction that cannot commit. Emptying the tables stands in
 * for the writing of their rows, so nothing is built or checked at length, and their locks are held for moments.
 */
import { vacateNames, namesOf } from "../../../destination/names/temporary-names";
import { withFormerLabels } from "../../../destination/progress/enum-labels";
import { MIB } from "../../../domain/limits";
import type { Connection } from "../../../postgres/connection";
import { ownRowsOf } from "../../../postgres/own-rows";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../../../postgres/sqlstate";
import { UNDO_ATTEMPT, attempt, observingDdl, type Rehearsal } from "../../../schema/ddl/ddl-observer";
import { rehearsePrerequisites } from "../../../schema/ddl/prerequisites";
import { temporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf } from "../../../schema/read/ancestors";
import { readTargets } from "../../../schema/read/target";
import { forEachTable } from "../../ledger/culprit";
import type { TaskContext } from "../context";
import { renameParents } from "../names/parent-names";
import { recordingInto, alterTables, isAltered, type Alteration, type Statements } from "./alter-tables";

/** A cursor WITH HOLD is read at COMMIT, which this one therefore fails. */
const BEGIN_REHEARSAL = `BEGIN; SET LOCAL statement_timeout = '2s';
  DECLARE never_commits CURSOR WITH HOLD FOR SELECT 1 / floor(random())::int`;

/** Which cast retypes a column depends on its values, so tables up to this size keep theirs until they would be merged. */
const KEPT_BYTES_MAX = 16 * MIB;

/** A table that is being read, that the role may not empty, or that a foreign key refers to, keeps its rows. */
async function emptyTables(writer: Connection, names: readonly QualifiedName[]): Promise<void> {
  for (const target of await readTargets(writer, names))
    if (target)
      await attempt(writer, `LOCK ${ownRowsOf(target)} NOWAIT; TRUNCATE ${ownRowsOf(target)}`).catch(
        async (error: unknown) => {
          if (sqlStateOf(error) !== SQLSTATE.lockNotAvailable) throw error;
          await writer.execute(UNDO_ATTEMPT);
        },
      );
}

async function isLarge(writer: Connection, names: readonly QualifiedName[]): Promise<boolean> {
  const sql = "SELECT FROM unnest($1::text[]) name HAVING sum(pg_total_relation_size(to_regclass(name))) > $2";
  return (await writer.execute(sql, [names.map(quoteName), KEPT_BYTES_MAX])) > 0;
}

function parentNames(alterations: readonly Alteration[]): Set<string> {
  return new Set(alterations.flatMap(({ to }) => ancestorsOf(to.destination).map(quoteName)));
}

/** Other tables' copies will have given these names up by the time that the change runs. */
async function clearNames(writer: Connection, alterations: readonly Alteration[]): Promise<void> {
  const own = new Set(alterations.flatMap(({ from }) => namesOf(from.destination)));
  const lives = alterations.flatMap(({ live }) => live?.oid ?? []);
  const isOthers = `SELECT FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid
    WHERE c.oid = to_regclass($1) AND c.relkind <> 'p' AND coalesce(indrelid, c.oid) <> ALL ($2::oid[])`;
  const tables = new Set([...alterations.map(({ to }) => quoteName(to.destination)), ...parentNames(alterations)]);
  for (const name of [...alterations.flatMap(({ to }) => namesOf(to.destination)), ...parentNames(alterations)]) {
    const rename = `ALTER ${tables.has(name) ? "TABLE" : "INDEX"} IF EXISTS ${name} RENAME TO ${quoteIdentifier(temporaryName(name))}`;
    if (!own.has(name) && (await writer.execute(isOthers, [name, lives])) > 0) await attempt(writer, rename);
  }
}

async function runAll(
  context: TaskContext,
  writer: Connection,
  given: readonly Alteration[],
  rehearsal: Rehearsal,
): Promise<Statements> {
  const present = given.flatMap(({ live }) => live ?? []);
  if (await isLarge(writer, present)) await emptyTables(writer, present);
  await clearNames(writer, given);
  const first: Statements = [];
  const alterations = given.map((one) => ({ ...one, from: { ...one.from } }));
  const sides = new Map(alterations.map(({ table, from }) => [table, from]));
  const freed = new Set<string>();
  await forEachTable(alterations, (one) =>
    observingDdl(writer, recordingInto(first, one.table, rehearsal), async () => {
      const parents = new Set([...parentNames([one])].filter((name) => !freed.has(name)));
      for (const side of parents.size > 0 ? sides.values() : [])
        side.destination = await vacateNames(writer, side.destination, parents);
      for (const name of parents) freed.add(name);
      await renameParents(
        context,
        writer,
        one.to.destination,
        (table) => sides.get(table)?.destination ?? table.record.table,
      );
      const wanted = await withFormerLabels(writer, context.ledger.fence.sourceId, one.to.destination);
      await rehearsePrerequisites(writer, wanted, one.from.destination);
    }),
  );
  const altered = alterations.map(({ to }) => to.destination);
  const { ddl } = await alterTables(writer, alterations, () => emptyTables(writer, altered), rehearsal);
  return [...first, ...ddl];
}

export async function rehearse(
  context: TaskContext,
  all: readonly Alteration[],
  signal: AbortSignal,
): Promise<Statements> {
  const alterations = all.filter(isAltered);
  if (alterations.length === 0) return [];
  return context.connections.writers.use(signal, async (writer) => {
    const rehearsal = { isObstructed: false };
    await writer.execute(BEGIN_REHEARSAL);
    try {
      return await observingDdl(writer, { rehearsal, ran: () => undefined }, () =>
        runAll(context, writer, alterations, rehearsal),
      );
    } finally {
      await writer.rollback();
    }
  });
}
