/** What a cutover can still do about the rows when there is no upstream, and so no session. */
import { releaseStandIns } from "../../catalog/stand-in";
import type { ExportRecord } from "../../destination/export-record";
import { readParkedBytes } from "../../destination/parking";
import { readExports, takeOver } from "../../destination/progress";
import { hasProgressSchema } from "../../destination/schema";
import { dropScratchTables } from "../../destination/scratch-tables";
import { isSealed } from "../../destination/seal";
import type { NotCarried } from "../../domain/cutover";
import { formatLsn } from "../../domain/lsn";
import type { Connection } from "../../postgres/connection";
import { judgeTableError } from "../errors";
import { Ledger } from "../ledger";
import type { WorkerContext } from "../session";
import { replayTo } from "../verify/stand-still";
import { Blocked } from "./checklist";

function shortfallOf(
  { baseline, chosenAs, status, offset, error, needsRefresh }: ExportRecord,
  isDrained: boolean,
): NotCarried[] {
  const name = baseline?.shape.sqlName ?? chosenAs.sqlName;
  const note = (code: string, message: string): NotCarried[] => [{ code, message, sql: null }];
  if (status === "dropped") return [];
  if (!baseline) return note("table_not_copied", `${name} was never copied.`);
  if (status !== "streaming" && (needsRefresh || isDrained))
    return note(
      "table_behind",
      `${name} has no changes past ${formatLsn(offset ?? 0n)}.${error ? ` ${error.message}` : ""}`,
    );
  return baseline.appendOnly
    ? note("append_only", `${name} is append-only: updates and deletes since its last refresh are missing.`)
    : [];
}

/** The tables that lack more than the stream's last moments. Before the drain, parked changes count as there. */
export async function listShortfalls(
  destination: Connection,
  sourceId: string,
  isDrained: boolean,
): Promise<NotCarried[]> {
  const records = (await hasProgressSchema(destination)) ? await readExports(destination, sourceId) : [];
  if (!records.some(({ baseline }) => baseline))
    throw new Blocked({
      code: "nothing_copied",
      message: "The destination holds no table of this source.",
      hint: "There is nothing to cut over to. Check the destination's address.",
    });
  return records.flatMap((record) => shortfallOf(record, isDrained));
}

/** Replays every parked change that its table will take. Gives their number. */
export async function drainParked(worker: WorkerContext, writer: Connection): Promise<number> {
  const { id, definition } = worker.assignment;
  if (await isSealed(writer, id)) return 0;
  const progress = await takeOver(writer, id, definition.name);
  const hooks = {
    countersOf: (exportId: string) => worker.countersOf(exportId),
    committed: () => undefined,
    lostTrack: () => undefined,
  };
  const ledger = new Ledger(progress, await readExports(writer, id), hooks);
  const parkedBytes = await readParkedBytes(writer, id);
  await dropScratchTables(
    writer,
    ledger.exports.map((table) => table.id),
  );
  await releaseStandIns(
    writer,
    ledger.exports.map(({ record }) => record.baseline?.definition ?? record.table),
  );

  let changes = 0;
  for (const table of ledger.exports.filter(({ isBehind }) => isBehind)) {
    table.parkedBytes = parkedBytes.get(table.id) ?? 0;
    try {
      // A copy that is newer than the stream has nothing to replay.
      if ((table.record.offset ?? 0n) <= ledger.position)
        changes += await replayTo(ledger, writer, [table], ledger.position);
      await ledger.update(writer, () => ({ changes: [[table, { status: "streaming", error: null }]] }));
    } catch (error) {
      const { problem, isPassing } = judgeTableError(error);
      if (isPassing) throw error;
      await writer.rollback();
      await ledger.update(writer, () => ({ changes: [[table, { status: "held", error: problem }]] }));
    }
  }
  return changes;
}
