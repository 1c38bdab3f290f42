/** What a cutover can still do about the rows when there is no upstream, and so no session. */
import { readParkedBytes } from "../../../destination/progress/parking";
import { readExports, takeOver } from "../../../destination/progress/progress";
import { hasProgressSchema } from "../../../destination/progress/schema";
import { isSealed } from "../../../destination/progress/seal";
import { dropScratchTables } from "../../../destination/scratch-tables";
import { BEGIN_WRITING, openWriter } from "../../../destination/writer";
import { countOf } from "../../../domain/format";
import type { NotCarried } from "../../../domain/jobs/cutover";
import { formatLsn, parseLsn, type Lsn } from "../../../domain/lsn";
import type { Problem } from "../../../domain/problem";
import type { ExportRecord } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { runPipeline } from "../../../postgres/pipeline";
import { releasePlaceholders } from "../../../schema/ddl/placeholder-parent";
import { findAnsweringServer } from "../../../upstream/cutover/answers";
import { judgeTableError } from "../../common/errors";
import { TargetCache, baselineOf } from "../../ledger/compatibility";
import { Export, zeroCounters } from "../../ledger/export";
import { Ledger } from "../../ledger/ledger";
import { replayParked } from "../../ledger/replay";
import type { WorkerContext } from "../../runtime/session";
import type { JobHost } from "../job-host";
import { replayTo } from "../verify/aligned-snapshots";
import { keptRowsNote } from "./append-only";
import { Blocked } from "./checklist";

const RESHAPING_CODES = ["schema_changed", "cannot_reshape"];

/** Also where the source has failed, as for a lost slot: a recovery then brings what the destination lacks. */
export async function listAnswering({ worker }: JobHost, signal: AbortSignal): Promise<NotCarried[]> {
  const server = await findAnsweringServer(worker.assignment.definition, signal);
  if (server === null) return [];
  const message = `The ${server} still answers, so it may hold and take writes that the destination would never get. Cut over without upstream_lost, after resuming or recovering the source if it has failed.`;
  return [{ code: "upstream_answers", message, sql: null }];
}

function nameOf({ baseline, chosenAs }: ExportRecord): string {
  return baseline?.shape.sqlName ?? chosenAs.sqlName;
}

function differenceOf(record: ExportRecord, differedAt: string | null): NotCarried[] {
  const signs = [
    differedAt !== null && `its last verification, at ${differedAt}, found other rows than the upstream's`,
    record.drift > 0 && `${countOf(record.drift, "change")} found no row, or a row in the way`,
  ].filter((sign) => sign !== false);
  if (signs.length === 0 || record.status === "dropped") return [];
  if (record.kept) return [keptRowsNote(nameOf(record))];
  return [
    { code: "known_difference", message: `${nameOf(record)} is known to differ: ${signs.join(", and ")}.`, sql: null },
  ];
}

/** What was found before the upstream was lost, and no refresh has mended since. */
export async function listKnownDifferences(host: JobHost, destination: Connection): Promise<NotCarried[]> {
  const verdicts = await host.ask((link) => link.readDifferences());
  return (await readExports(destination, host.worker.assignment.id)).flatMap((record) => {
    const last = verdicts.get(nameOf(record));
    return differenceOf(record, last?.verdict === "differs" ? last.at : null);
  });
}

function shortfallOf(record: ExportRecord, isDrained: boolean): NotCarried[] {
  const { baseline, status, offset, error, needsRefresh, proposal } = record;
  const name = nameOf(record);
  const note = (code: string, message: string): NotCarried[] => [{ code, message, sql: null }];
  if (status === "dropped") return [];
  if (!baseline) return note("table_not_copied", `${name} was never copied.`);
  if (proposal)
    return note(
      "table_behind",
      `${name} awaits approval of a change, and lacks it and the rows written since. ${proposal.change.changes.join(" ")}`.trim(),
    );
  if (status !== "streaming" && (needsRefresh || isDrained || RESHAPING_CODES.includes(error?.code ?? "")))
    return note(
      "table_behind",
      `${name} has no changes past ${formatLsn(offset ?? 0n)}.${error ? ` ${error.message}` : ""}`,
    );
  return baseline.appendOnly
    ? note("append_only", `${name} is append-only: updates and deletes since its last refresh are missing.`)
    : [];
}

async function readCopiedExports(destination: Connection, sourceId: string): Promise<ExportRecord[]> {
  const records = (await hasProgressSchema(destination)) ? await readExports(destination, sourceId) : [];
  if (!records.some(({ baseline }) => baseline))
    throw new Blocked({
      code: "nothing_copied",
      message: "The destination holds no table of this source.",
      hint: "There is nothing to cut over to. Check the destination's address.",
    });
  return records;
}

/** The tables that lack more than the stream's last moments. Before the drain, parked changes count as there. */
export async function listShortfalls(
  destination: Connection,
  sourceId: string,
  isDrained: boolean,
): Promise<NotCarried[]> {
  return (await readCopiedExports(destination, sourceId)).flatMap((record) => shortfallOf(record, isDrained));
}

/** Gives why the table would not take its parked changes, and rolls them back. A lock is no reason: the drain waits. */
async function tryReplay(writer: Connection, table: Export, to: Lsn): Promise<Problem | null> {
  const targets = new TargetCache();
  try {
    for (const error of (await targets.prepare(writer, [table])).values()) throw error;
    await runPipeline(writer, BEGIN_WRITING);
    const into = { target: targets.targetOf(table), baseline: baselineOf(table) };
    await replayParked(writer, table, into, { from: table.record.offset ?? to, to });
    await writer.execute("SET CONSTRAINTS ALL IMMEDIATE");
    return null;
  } catch (error) {
    const { problem, isPassing, isServerWide } = judgeTableError(error);
    if (isServerWide) throw error;
    return isPassing ? null : problem;
  } finally {
    await writer.rollback();
  }
}

/** What `listShortfalls` will give after the drain, which comes only when there is no way back. */
export async function foreseeShortfalls(
  host: JobHost,
  destination: Connection,
  signal: AbortSignal,
): Promise<NotCarried[]> {
  const { id, definition } = host.worker.assignment;
  const tables = (await readCopiedExports(destination, id)).map((record) => new Export(record, zeroCounters()));
  const parkedBytes = await readParkedBytes(destination, id);
  const { position } = await destination.row<{ position: string }>(
    "SELECT position FROM tidemark.sources WHERE id = $1",
    [id],
  );
  const writer = await openWriter(definition.destination_url, { applicationName: "tidemark", signal });
  try {
    const found: NotCarried[] = [];
    for (const table of tables) {
      table.parkedBytes = parkedBytes.get(table.id) ?? 0;
      const error = table.isBehind && table.parkedBytes > 0 ? await tryReplay(writer, table, parseLsn(position)) : null;
      found.push(...shortfallOf({ ...table.record, error: error ?? table.record.error }, error !== null));
    }
    return found;
  } finally {
    await writer.close();
  }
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
  await releasePlaceholders(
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
