/** The steps that make the destination ready for writes, once replication has ended. */
import { recordSwitch, sealSource } from "../../../destination/progress/seal";
import { advanceSequencesPastColumns, releaseSequences } from "../../../destination/sequences";
import { switchToWrites } from "../../../destination/write-refusal";
import { openWriter, settingsForWrites } from "../../../destination/writer";
import { CUTOVER_STEPS, type CutoverStepName } from "../../../domain/jobs/cutover";
import { blockersOf, withoutRequests } from "../../../domain/jobs/not-carried";
import { formatLsn } from "../../../domain/lsn";
import { workerApplicationName } from "../../../domain/names";
import { isReverse } from "../../../domain/source/move";
import type { SourceEvent } from "../../../domain/source/report";
import type { Connection } from "../../../postgres/connection";
import { listUnendable } from "../../../postgres/read-only";
import { endSessionsOf } from "../../../postgres/sessions";
import { readSurroundings, setSurroundings } from "../../../postgres/surroundings";
import { markOf } from "../../../schema/dump/plan-types";
import type { WithheldCheck } from "../../../schema/read/definition-types";
import { readDecodablePosition } from "../../../upstream/cutover/late-writes";
import { Stopped } from "../../common/errors";
import { childController } from "../../common/waiting";
import { finishContents } from "./contents/contents";
import type { CutoverRun } from "./cutover-run";
import { drainParked, listShortfalls } from "./lost-upstream";
import { resumePoolers } from "./pgbouncer/resume-poolers";
import { analyzeLacking } from "./schema/statistics";
import { addWithheldChecks, listWithheldChecks, validateWithheldChecks } from "./schema/withheld-checks";
import { watchAppendOnlyBySlot } from "./way-back/watch-append-only";
import { describeWriters } from "./writers";

/** Many, since there is no way back. */
const SEALED_ATTEMPTS_MAX = 100;

type Work = (destination: Connection) => Promise<string>;

function step({ host, list, destinations }: CutoverRun, name: CutoverStepName, work: Work): Promise<void> {
  return list.step(name, () =>
    list.persevere(SEALED_ATTEMPTS_MAX, host.signal, () => destinations.use(host.signal, work)),
  );
}

export async function finish(run: CutoverRun): Promise<void> {
  const { host, list, poolers } = run;
  const { signal } = host;
  const { cutoverStage } = host.worker.assignment;
  if (cutoverStage === null) {
    await host.replication.end();
    await host.ask((link) => link.seal());
  }
  if (cutoverStage !== "complete") {
    // Once that is stored the writers may be in, and the schema is theirs.
    if (list.statusOf("finish_schema") !== "done") await readyDestination(run);
    await letWritersIn(run);
    await announce(run);
  }
  const validating = childController(signal);
  const resuming = poolers && (await resumePoolers(run, poolers, validating.signal));
  try {
    await step(run, "validate", async (destination) => {
      if (run.wayBack) {
        const { carried } = await run.schema.plan(destination, signal);
        await host.ask((link) => link.markMadeForReverse(carried.map(markOf)));
      }
      list.notCarried(await validateWithheldChecks(destination, await unplannedChecks(run, destination)));
      list.notCarried((await run.restorer?.validate(destination)) ?? []);
      const { valid, invalid } = await run.schema.validate(destination, signal);
      list.notCarried(await analyzeLacking(destination, (await run.schema.plan(destination, signal)).carried));
      return `Validated: ${valid}.${invalid > 0 ? ` Left NOT VALID, and listed below: ${invalid}.` : ""}`;
    });
  } finally {
    validating.abort(new Stopped());
    await resuming?.stragglers;
  }
}

async function readyDestination(run: CutoverRun): Promise<void> {
  const { host, list, wayBack } = run;
  const { signal } = host;
  if (run.request.upstream_lost) await step(run, "drain", (destination) => drainAlone(run, destination));
  list.skip(CUTOVER_STEPS.slice(0, CUTOVER_STEPS.indexOf("sequences")), "An earlier job did this.");
  let sealedAt = 0n;
  await step(run, "sequences", async (destination) => {
    const detail = await freeSequences(run, destination);
    // Every commit of this source has been flushed, and no write of the application's has begun.
    if (wayBack) sealedAt = await readDecodablePosition(destination);
    return detail;
  });
  await step(run, "finish_schema", async (destination) => {
    const count = await run.schema.finish(destination, signal, await run.restorer?.planRestoring(destination, signal));
    list.notCarried(await addWithheldChecks(destination, await unplannedChecks(run, destination)));
    await finishContents(run, destination);
    return `Statements run: ${count}.`;
  });
  if (wayBack) await watchAppendOnlyBySlot(host);
  const started = wayBack && { wayBack: await wayBack.started(sealedAt) };
  await list.save({ state: { offset: list.result.offset, ...started } });
}

async function letWritersIn({ host, list, destinations }: CutoverRun): Promise<void> {
  const { id, move } = host.worker.assignment;
  await list.persevere(SEALED_ATTEMPTS_MAX, host.signal, () =>
    destinations.use(host.signal, async (destination) => {
      // A reverse source whose upstream was lost before it began has no record of its forerunner's setting.
      if (!(await switchToWrites(destination, id, isReverse(move)))) return;
      const staying = (await listUnendable(destination)).filter(({ isSuperuser }) => !isSuperuser);
      if (staying.length === 0) return;
      const message = `These sessions of the destination may still be read-only: ${describeWriters(staying)}.`;
      list.notCarried([{ code: "read_only_sessions", message, sql: null, blocks: false }]);
    }),
  );
}

/** The schema's plan has them, unless it goes by the old dump of a lost upstream. */
async function unplannedChecks({ request, host }: CutoverRun, destination: Connection): Promise<WithheldCheck[]> {
  return request.upstream_lost ? listWithheldChecks(destination, host.worker.assignment.id) : [];
}

async function drainAlone(run: CutoverRun, destination: Connection): Promise<string> {
  const { worker, signal } = run.host;
  const { id, definition } = worker.assignment;
  await endSessionsOf(destination, workerApplicationName(id));
  const surroundings = await readSurroundings(destination);
  const writer = await openWriter(definition.destination_url, {
    settings: settingsForWrites(definition),
    applicationName: workerApplicationName(id),
    signal,
  });
  setSurroundings(writer, () => surroundings);
  const changes = await drainParked(worker, writer).finally(() => writer.close());
  run.list.notCarried(await listShortfalls(run.host, destination));
  return `Parked changes applied: ${changes}.`;
}

async function freeSequences(run: CutoverRun, destination: Connection): Promise<string> {
  const { id } = run.host.worker.assignment;
  const offset = formatLsn(await sealSource(destination, id));
  run.list.result.offset = offset;
  const { upstreamIdentity } = run.host.worker.assignment;
  if (upstreamIdentity) await recordSwitch(destination, upstreamIdentity);
  const moved = run.request.upstream_lost ? await advanceSequencesPastColumns(destination, id) : null;
  const released = await releaseSequences(destination, id);
  const except = run.list.result.not_carried.some(({ code }) => code === "sequence_position")
    ? ", except those listed"
    : "";
  return `${moved ? `Moved past their columns' values: ${moved.length}.` : `Set to the upstream's positions${except}.`} Unlocked: ${released}.`;
}

async function announce(run: CutoverRun): Promise<void> {
  const { result } = run.list;
  result.not_carried = withoutRequests(result.not_carried);
  // With the upstream lost, nobody can say which updates and deletes an append-only table lacks.
  const accepted = run.request.accept.filter((code) => code !== "append_only");
  const [unsafe] = blockersOf(result.not_carried, accepted);
  result.safe_to_switch = !unsafe;
  run.list.timePause();
  const pause = result.pause_seconds === null ? "" : ` Writes were paused for ${result.pause_seconds.toFixed(1)} s.`;
  const event: SourceEvent = unsafe
    ? { level: "warning", code: unsafe.code, message: `The destination takes writes, but differs: ${unsafe.message}` }
    : { level: "info", code: "cut_over", message: `Safe to switch to the destination.${pause}` };
  await run.host.ask((link) =>
    link.complete((reverseSource) => {
      result.reverse_source = reverseSource;
      return { ...run.list.progress, events: [event] };
    }),
  );
}
