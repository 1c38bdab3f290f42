/** Ends the export of a table that was dropped upstream. Its copy takes its last changes, and keeps its rows. */
import { retireCopy } from "../../../destination/names/dropped-copies";
import { BEGIN_WRITING } from "../../../destination/writer";
import type { Lsn } from "../../../domain/lsn";
import type { Connection } from "../../../postgres/connection";
import { runPipeline } from "../../../postgres/pipeline";
import { releasePlaceholders } from "../../../schema/ddl/placeholder-parent";
import { ancestorsOf } from "../../../schema/read/ancestors";
import { readShapes } from "../../../schema/read/shape";
import { readTargets } from "../../../schema/read/target";
import { judgeTableError } from "../../common/errors";
import { baselineOf, checkTargetCompatible } from "../../ledger/compatibility";
import type { Export } from "../../ledger/export";
import { countReplayed, replayParked, type Replayed } from "../../ledger/replay";
import type { Session } from "../../runtime/session";

/** Null if the table cannot take them, and no refresh can help it any more. */
async function replayLastChanges(writer: Connection, table: Export, to: Lsn): Promise<Replayed | null> {
  if (!table.isBehind) return null;
  const baseline = baselineOf(table);
  await writer.execute("SAVEPOINT last_changes");
  try {
    const [found = null] = await readTargets(writer, [table.record.table]);
    const target = checkTargetCompatible(writer, baseline.definition, found);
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
  const { ledger, connections, signal } = session;
  const { definition } = baselineOf(table);
  const ancestors = ancestorsOf(definition);
  const living = await connections.catalog((upstream) =>
    readShapes(
      upstream,
      ancestors.map(({ oid }) => oid),
    ),
  );
  // What was dropped as a whole stays a whole, and leaves only the parent that lives on.
  const highest = ancestors.findLast(({ oid }) => !living.has(oid)) ?? definition;

  const { replayed, isDetached } = await connections.writers.use(signal, async (writer) => {
    const { position } = ledger;
    await runPipeline(writer, BEGIN_WRITING);
    const replayed = await replayLastChanges(writer, table, position);
    const isDetached = await retireCopy(writer, table.record.table, highest.partitionOf ? highest : null);
    const offset = replayed && position > (table.record.offset ?? 0n) ? position : table.record.offset;
    await ledger.exclusively(() =>
      ledger.commit(writer, { changes: [[table, { status: "dropped", error: null, proposal: null, offset }]] }),
    );
    if (definition.inheritanceParents.length > 0) await releasePlaceholders(writer, []);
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
