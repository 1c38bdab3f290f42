/** What a cutover can still do about the rows when there is no upstream, and so no session. */
import { leaveKeptPlaces } from "../../../destination/names/dropped-copies";
import { readExports } from "../../../destination/progress/exports";
import { readRecordedProgress } from "../../../destination/progress/generation";
import { readParkedBytes } from "../../../destination/progress/parking";
import { takeOver } from "../../../destination/progress/progress";
import { hasProgressSchema } from "../../../destination/progress/schema";
import { isSealed } from "../../../destination/progress/seal";
import { dropScratchTables } from "../../../destination/scratch-tables";
import { BEGIN_WRITING, openWriter, settingsForWrites } from "../../../destination/writer";
import { countOf } from "../../../domain/format";
import type { NotCarried, Remedy } from "../../../domain/jobs/cutover";
import {
  approveChange,
  awaitTable,
  cutOverWithUpstream,
  needsUpstream,
  refreshTable,
} from "../../../domain/jobs/remedy";
import { formatLsn, type Lsn } from "../../../domain/lsn";
import type { Problem } from "../../../domain/problem";
import { lastKnownName, type ExportRecord } from "../../../export/record";
import { offsetOf } from "../../../export/states";
import { isBehind, isChangingSchema, problemOf } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import { runPipeline } from "../../../postgres/pipeline";
import { releasePlaceholders } from "../../../schema/ddl/placeholder-parent";
import { findAnsweringServer } from "../../../upstream/cutover/answers";
import { judgeError } from "../../common/errors";
import type { WorkerContext } from "../../common/worker-context";
import { TargetCache } from "../../ledger/compatibility";
import { baselineOf, Export, zeroCounters } from "../../ledger/export";
import { Ledger } from "../../ledger/ledger";
import { Replay, applyParked } from "../../ledger/replay";
import type { JobHost } from "../job-host";
import { keptRowsNote } from "./append-only";
import { Blocked } from "./checklist";
import { mendReplaySql } from "./refused-replay";

/** Also where the source has failed, as for a lost slot: a recovery then brings what the destination lacks. */
export async function listAnswering({ worker }: JobHost, signal: AbortSignal): Promise<NotCarried[]> {
  const server = await findAnsweringServer(worker.assignment.definition, signal);
  if (server === null) return [];
  const message = `The ${server} still answers, so it may hold and take writes that the destination would never get.`;
  return [
    { code: "upstream_answers", message, sql: null, remedy: cutOverWithUpstream(worker.assignment.definition.name) },
  ];
}

function differenceOf(source: string, record: ExportRecord, differedAt: string | null): NotCarried[] {
  const signs = [
    differedAt !== null && `its last verification, at ${differedAt}, found other rows than the upstream's`,
    record.drift > 0 && `${countOf(record.drift, "change")} found no row, or a row in the way`,
  ].filter((sign) => sign !== false);
  if (signs.length === 0 || record.state.name === "dropped") return [];
  if (record.kept) return [keptRowsNote(lastKnownName(record))];
  return [
    {
      code: "known_difference",
      message: `${lastKnownName(record)} is known to differ: ${signs.join(", and ")}.`,
      sql: null,
      remedy: needsUpstream(refreshTable(source, lastKnownName(record)), "known_difference"),
    },
  ];
}

/** What was found before the upstream was lost, and no refresh has mended since. */
export async function listKnownDifferences(host: JobHost, destination: Connection): Promise<NotCarried[]> {
  const verdicts = await host.ask((link) => link.readDifferences());
  return (await readExports(destination, host.worker.assignment.id)).flatMap((record) => {
    const last = verdicts.get(lastKnownName(record));
    return differenceOf(host.worker.assignment.definition.name, record, last?.verdict === "differs" ? last.at : null);
  });
}

/** Why a table would not take its parked changes, and what lets it. */
interface Refusal {
  problem: Problem;
  sql: string | null;
}

function shortfallOf(source: string, record: ExportRecord, isShort: boolean, refusal?: Refusal | null): NotCarried[] {
  const { baseline, state } = record;
  const name = lastKnownName(record);
  const note = (code: NotCarried["code"], message: string, remedy: Remedy): NotCarried[] => [
    { code, message, sql: null, remedy: needsUpstream(remedy, code) },
  ];
  const problem = refusal?.problem ?? problemOf(record);
  const cause = problem ? ` ${problem.message}` : "";
  if (state.name === "dropped") return [];
  if (!baseline) return note("table_not_copied", `${name} was never copied.${cause}`, awaitTable(source, name));
  if (state.name === "awaiting_approval")
    return note(
      "table_behind",
      `${name} awaits approval of a change, and lacks it and the rows written since. ${state.plan.changes.join(" ")}`.trim(),
      approveChange(source, state.approvalId),
    );
  if (state.name !== "streaming" && (isShort || !isBehind(record))) {
    const message = `${name} has no changes past ${formatLsn(state.offset)}.${cause}`;
    if (refusal?.sql) return [{ code: "table_behind", message, sql: refusal.sql }];
    return note("table_behind", message, refreshTable(source, name));
  }
  if (!baseline.appendOnly) return [];
  const message = `${name} is append-only: updates and deletes since its last refresh are missing.`;
  return note("append_only", message, cutOverWithUpstream(source));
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

async function readStreamPosition(destination: Connection, sourceId: string): Promise<Lsn> {
  return (await readRecordedProgress(destination, sourceId))?.position ?? 0n;
}

/** After the drain: the tables that lack more than the stream's last moments. */
export async function listShortfalls({ worker }: JobHost, destination: Connection): Promise<NotCarried[]> {
  const { id: sourceId, definition } = worker.assignment;
  const records = await readCopiedExports(destination, sourceId);
  const position = await readStreamPosition(destination, sourceId);
  return records.flatMap((record) => shortfallOf(definition.name, record, offsetOf(record.state, position) < position));
}

/** Gives why the table would not take its parked changes, and rolls them back. A lock is no reason: the drain waits. */
async function tryReplay(writer: Connection, table: Export, to: Lsn): Promise<Refusal | null> {
  const targets = new TargetCache();
  try {
    for (const error of (await targets.prepare(writer, [table])).values()) throw error;
    await runPipeline(writer, BEGIN_WRITING);
    const into = { target: targets.targetOf(table), baseline: baselineOf(table) };
    await applyParked(writer, table, into, { from: offsetOf(table.state, to), to });
    await writer.execute("SET CONSTRAINTS ALL IMMEDIATE");
    return null;
  } catch (error) {
    const { problem, retry, isServerWide } = judgeError(error);
    if (isServerWide) throw error;
    if (retry === "soon") return null;
    await writer.rollback();
    return { problem, sql: await mendReplaySql(writer, baselineOf(table).destination, error) };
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
  const position = await readStreamPosition(destination, id);
  const writer = await openWriter(definition.destination_url, {
    settings: settingsForWrites(definition),
    applicationName: "tidemark",
    signal,
  });
  try {
    const found: NotCarried[] = [];
    for (const table of tables) {
      const { record } = table;
      table.parkedBytes = parkedBytes.get(table.id) ?? 0;
      const refusal = isBehind(record) && table.parkedBytes > 0 ? await tryReplay(writer, table, position) : null;
      found.push(...shortfallOf(definition.name, record, refusal !== null || isChangingSchema(record), refusal));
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
  const ledger = await Ledger.open(writer, await takeOver(writer, id, definition.name), {
    countersOf: (exportId) => worker.countersOf(exportId),
    announce: () => undefined,
    committed: () => undefined,
    lostTrack: () => undefined,
  });
  await dropScratchTables(
    writer,
    ledger.exports.map((table) => table.id),
  );
  await releasePlaceholders(
    writer,
    ledger.exports.map(({ record }) => record.baseline?.destination ?? record.table),
  );
  await leaveKeptPlaces(
    writer,
    ledger.exports.map(({ record }) => record),
  );

  let changes = 0;
  for (const table of ledger.exports.filter(({ record }) => isBehind(record))) {
    try {
      const replay = await Replay.begin({ ledger, worker }, writer, ledger.position);
      await replay.apply([table]);
      await replay.commit([[table, (reached) => ({ type: "drained", ...reached })]]);
      changes += replay.changes;
    } catch (error) {
      const { problem, retry } = judgeError(error);
      if (retry === "soon") throw error;
      await writer.rollback();
      await ledger.update(writer, () => ({ events: [[table, { type: "failed", work: "apply", problem }]] }));
    }
  }
  return changes;
}
