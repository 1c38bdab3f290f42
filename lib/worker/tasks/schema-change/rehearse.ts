/**
 * Finds the statements of a schema change by running it in a transaction that cannot commit. Emptying the tables stands in
 * for the writing of their rows, so nothing is built or checked at length, and their locks are held for moments.
 */
import { indexNamesGivenUp, namesOf, vacateNames } from "../../../destination/names/temporary-names";
import { withFormerLabels } from "../../../destination/progress/enum-labels";
import { MIB } from "../../../domain/limits";
import type { Connection } from "../../../postgres/connection";
import { ownRowsOf } from "../../../postgres/own-rows";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../../../postgres/sqlstate";
import { UNDO_ATTEMPT, attempt, observingDdl, type Rehearsal } from "../../../schema/ddl/ddl-observer";
import { lockOwnTables } from "../../../schema/ddl/hierarchy";
import { rehearsePrerequisites } from "../../../schema/ddl/prerequisites";
import { temporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf, lineOf } from "../../../schema/read/ancestors";
import { readTargets } from "../../../schema/read/target";
import { forEachTable } from "../../ledger/culprit";
import type { TaskContext } from "../context";
import { readHoldings, vacateDroppedHolders } from "../names/holders";
import { awaitedSuccessors } from "../names/successors";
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
  await takeovers.survey(writer);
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
  await forEachTable(alterations, ({ table, from, to }) =>
    observingDdl(writer, recordingInto(first, table, rehearsal), async () => {
      const holdings = await readHoldings(context.ledger, writer, table, lineOf(to.destination));
      await vacateDroppedHolders(writer, table, holdings);
      const wanted = await withFormerLabels(writer, context.ledger.fence.sourceId, to.destination);
      await rehearsePrerequisites(writer, wanted, from.destination);
    }),
  );
  // The rest of such a change runs after its successors have taken their names.
  const awaited = awaitedSuccessors(context.ledger, alterations);
  for (const { from, to } of awaited.length > 0 ? alterations : []) {
    const givenUp = indexNamesGivenUp(from.destination, to.destination);
    if (awaited.some(({ former }) => former.oid === from.definition.oid)) {
      // As a reader locks them, since the table may go on to leave its parents.
      await lockOwnTables(writer, [...from.destination.inheritanceParents, ...ancestorsOf(from.destination).reverse()]);
      givenUp.add(quoteName(from.destination));
    }
    from.destination = await vacateNames(writer, from.destination, givenUp);
  }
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
