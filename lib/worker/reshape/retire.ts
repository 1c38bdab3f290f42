/** Ends the export of a table that was dropped upstream. Its copy takes its last changes, and keeps its rows. */
import { ancestorsOf } from "../../catalog/hierarchy";
import { readShapes } from "../../catalog/shape";
import { releaseStandIns } from "../../catalog/stand-in";
import { readTargets } from "../../catalog/target";
import { retireCopy } from "../../destination/set-aside";
import { BEGIN_WRITING } from "../../destination/writer";
import type { Lsn } from "../../domain/lsn";
import type { Connection } from "../../postgres/connection";
import { runPipeline } from "../../postgres/pipeline";
import { countReplayed, replayParked, type Replayed } from "../catch-up/replay";
import { judgeTableError } from "../errors";
import type { Export } from "../export";
import { baselineOf, checkTargetFits } from "../fitting";
import type { Session } from "../session";

/** Null if the table cannot take them, and no refresh can help it any more. */
async function replayLastChanges(writer: Connection, table: Export, to: Lsn): Promise<Replayed | null> {
  if (!table.isBehind) return null;
  const baseline = baselineOf(table);
  await writer.execute("SAVEPOINT last_changes");
  try {
    const [found = null] = await readTargets(writer, [table.record.table]);
    const target = checkTargetFits(writer, baseline.definition, found);
    const replayed = await replayParked(writer, table, { target, baseline }, { from: table.record.offset ?? to, to });
    await writer.execute("SET CONSTRAINTS ALL IMMEDIATE");
    return replayed;
  } catch (error) {
    if (judgeTableError(error).isPassing) throw error;
    await writer.execute("ROLLBACK TO last_changes");
    return null;
  }
}

/** The stream must have passed the table's last change, and no task may have the table. */
export async function retire(session: Session, table: Export): Promise<void> {
  const { ledger, servers, signal } = session;
  const { definition } = baselineOf(table);
  const ancestors = ancestorsOf(definition);
  const living = await servers.catalog((upstream) =>
    readShapes(
      upstream,
      ancestors.map(({ oid }) => oid),
    ),
  );
  // What was dropped as a whole stays a whole, and leaves only the parent that lives on.
  const highest = ancestors.findLast(({ oid }) => !living.has(oid)) ?? definition;

  const { replayed, isDetached } = await servers.writers.use(signal, async (writer) => {
    const { position } = ledger;
    await runPipeline(writer, BEGIN_WRITING);
    const replayed = await replayLastChanges(writer, table, position);
    const isDetached = await retireCopy(writer, table.record.table, highest.partitionOf ? highest : null);
    const offset = replayed && position > (table.record.offset ?? 0n) ? position : table.record.offset;
    await ledger.exclusively(() =>
      ledger.commit(writer, { changes: [[table, { status: "dropped", error: null, proposal: null, offset }]] }),
    );
    if (definition.inheritanceParents.length > 0) await releaseStandIns(writer, []);
    return { replayed, isDetached };
  });
  countReplayed(session, table, replayed ?? undefined);
  table.goneAt = table.obstacle = table.haltedBy = null;
  const message = [
    "The table was dropped upstream. Its rows stay in the destination",
    replayed ? "" : ", without its last changes, which it could not take",
    isDetached ? ". It was detached from its parent there." : ".",
  ].join("");
  session.worker.addEvent({ level: "warning", code: "table_dropped", table: table.name, message });
}
