/**
 * Finds the statements of a schema change by running it in a transaction that cannot commit. Emptying the tables stands in
 * for the writing of their rows, so nothing is built or checked at length, and their locks are held for moments.
 */
import { namesOf } from "../../../destination/names/temporary-names";
import { MIB } from "../../../domain/limits";
import type { Connection } from "../../../postgres/connection";
import { ownRowsOf } from "../../../postgres/own-rows";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../../../postgres/sqlstate";
import { UNDO_ATTEMPT, attempt, observingDdl } from "../../../schema/ddl/ddl-observer";
import { rehearsePrerequisites } from "../../../schema/ddl/prerequisites";
import { temporaryName } from "../../../schema/ddl/renames";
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

/** Other tables' copies will have given these names up by the time that the change runs. */
async function clearNames(writer: Connection, alterations: readonly Alteration[]): Promise<void> {
  const own = new Set(alterations.flatMap(({ from }) => namesOf(from.destination)));
  const lives = alterations.flatMap(({ live }) => live?.oid ?? []);
  const isOthers = `SELECT FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid
    WHERE c.oid = to_regclass($1) AND c.relkind <> 'p' AND coalesce(indrelid, c.oid) <> ALL ($2::oid[])`;
  const tables = new Set(alterations.map(({ to }) => quoteName(to.destination)));
  for (const name of alterations.flatMap(({ to }) => namesOf(to.destination))) {
    const rename = `ALTER ${tables.has(name) ? "TABLE" : "INDEX"} IF EXISTS ${name} RENAME TO ${quoteIdentifier(temporaryName(name))}`;
    if (!own.has(name) && (await writer.execute(isOthers, [name, lives])) > 0) await attempt(writer, rename);
  }
}

async function runAll(
  context: TaskContext,
  writer: Connection,
  alterations: readonly Alteration[],
): Promise<Statements> {
  const present = alterations.flatMap(({ live }) => live ?? []);
  if (await isLarge(writer, present)) await emptyTables(writer, present);
  await clearNames(writer, alterations);
  const first: Statements = [];
  await forEachTable(alterations, ({ table, from, to }) =>
    observingDdl(writer, recordingInto(first, table, true), async () => {
      await renameParents(context, writer, to.destination);
      await rehearsePrerequisites(writer, to.destination, from.destination);
    }),
  );
  const altered = alterations.map(({ to }) => to.destination);
  const { ddl } = await alterTables(writer, alterations, () => emptyTables(writer, altered), true);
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
    await writer.execute(BEGIN_REHEARSAL);
    try {
      return await observingDdl(writer, { isRehearsal: true, ran: () => undefined }, () =>
        runAll(context, writer, alterations),
      );
    } finally {
      await writer.rollback();
    }
  });
}
