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
import type { Export } from "../../ledger/export";
import type { TaskContext } from "../context";
import { vacateDroppedPredecessor } from "../names/name-conflicts";
import { passParentNames } from "../names/parent-names";
import { awaitedSuccessor, namesGivenUp, takersFirst } from "../names/successors";
import { Takeovers } from "../names/takeovers";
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

/** Other tables' copies will have given these up by the time that the change needs them. */
async function clearNames(
  writer: Connection,
  alterations: readonly Alteration[],
  kind: "TABLE" | "INDEX",
  names: Iterable<string>,
): Promise<void> {
  const own = new Set(alterations.flatMap(({ from }) => namesOf(from.destination)));
  const lives = alterations.flatMap(({ live }) => live?.oid ?? []);
  const isOthers = `SELECT FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid
    WHERE c.oid = to_regclass($1) AND c.relkind <> 'p' AND coalesce(indrelid, c.oid) <> ALL ($2::oid[])`;
  for (const name of names) {
    const rename = `ALTER ${kind} IF EXISTS ${name} RENAME TO ${quoteIdentifier(temporaryName(name))}`;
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
  const takeovers = Takeovers.forTables(
    context,
    given.map(({ table, to }) => [table, to.destination]),
  );
  const strangers = given.flatMap(({ table, to }) => (takeovers.takenBy(table) ? [] : quoteName(to.destination)));
  await clearNames(writer, given, "TABLE", strangers);
  await clearNames(
    writer,
    given,
    "INDEX",
    given.flatMap(({ to }) => namesOf(to.destination).slice(1)),
  );
  const first: Statements = [];
  const alterations = given.map((one) => ({ ...one, from: { ...one.from } }));
  const sides = new Map(alterations.map(({ table, from }) => [table, from]));
  const freed = new Set<string>();
  await forEachTable(takersFirst(alterations), (one) =>
    observingDdl(writer, recordingInto(first, one.table, rehearsal), async () => {
      const { table, to } = one;
      const parents = new Set(
        ancestorsOf(to.destination)
          .map(quoteName)
          .filter((name) => !freed.has(name)),
      );
      for (const name of parents) freed.add(name);
      const vacate = async (): Promise<void> => {
        await clearNames(writer, given, "TABLE", parents);
        for (const side of parents.size > 0 ? sides.values() : [])
          side.destination = await vacateNames(writer, side.destination, parents);
      };
      const nameOf = (other: Export): QualifiedName => sides.get(other)?.destination ?? other.record.table;
      await passParentNames(context, writer, { table, definition: to.destination }, { vacate, nameOf });
      await vacateDroppedPredecessor(context, writer, table, to.destination);
      const wanted = await withFormerLabels(writer, context.ledger.fence.sourceId, to.destination);
      await rehearsePrerequisites(writer, wanted, one.from.destination);
    }),
  );
  // The rest of such a change runs after its successor has taken its names.
  for (const one of alterations.filter((other) => awaitedSuccessor(context.ledger, other)))
    one.from.destination = await vacateNames(writer, one.from.destination, namesGivenUp(one));
  const altered = alterations.map(({ to }) => to.destination);
  const { ddl } = await alterTables(writer, alterations, takeovers, () => emptyTables(writer, altered), rehearsal);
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
