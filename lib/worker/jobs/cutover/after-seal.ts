/** The steps that make the destination ready for writes, once replication has ended. */
import { sealSource } from "../../../destination/progress/seal";
import { advanceSequencesPastColumns, releaseSequences } from "../../../destination/sequences";
import { openWriter } from "../../../destination/writer";
import { CUTOVER_STEPS, type CutoverStepName } from "../../../domain/jobs/cutover";
import { blockersOf, withoutRequests } from "../../../domain/jobs/not-carried";
import { formatLsn } from "../../../domain/lsn";
import { workerApplicationName } from "../../../domain/names";
import type { Connection } from "../../../postgres/connection";
import { endSessionsOf } from "../../../postgres/sessions";
import { readSurroundings, setSurroundings } from "../../../postgres/surroundings";
import type { WithheldCheck } from "../../../schema/read/definition-types";
import { finishContents } from "./contents/contents";
import type { CutoverRun } from "./cutover-run";
import { drainParked, listShortfalls } from "./lost-upstream";
import { analyzeLacking } from "./schema/statistics";
import { addWithheldChecks, listWithheldChecks, validateWithheldChecks } from "./schema/withheld-checks";

/** Many, since there is no way back. */
const SEALED_ATTEMPTS_MAX = 100;

export async function finish(run: CutoverRun): Promise<void> {
  const { host, list } = run;
  const { signal } = host;
  const step = (name: CutoverStepName, work: (destination: Connection) => Promise<string>): Promise<void> =>
    list.step(name, () => list.persevere(SEALED_ATTEMPTS_MAX, signal, () => run.destinations.use(signal, work)));

  if (host.worker.assignment.cutoverStage !== "complete") {
    if (run.request.upstream_lost) await step("drain", (destination) => drainAlone(run, destination));
    list.skip(CUTOVER_STEPS.slice(0, CUTOVER_STEPS.indexOf("sequences")), "An earlier job did this.");
    await step("sequences", (destination) => freeSequences(run, destination));
    await step("finish_schema", async (destination) => {
      const count = await run.schema.finish(destination, signal);
      list.notCarried(await addWithheldChecks(destination, await unplannedChecks(run, destination)));
      await finishContents(run, destination);
      return `Statements run: ${count}.`;
    });
    await announce(run);
  }
  await step("validate", async (destination) => {
    list.notCarried(await validateWithheldChecks(destination, await unplannedChecks(run, destination)));
    const { valid, invalid } = await run.schema.validate(destination, signal);
    list.notCarried(await analyzeLacking(destination, (await run.schema.plan(destination, signal)).carried));
    return `Validated: ${valid}.${invalid > 0 ? ` Left NOT VALID, and listed below: ${invalid}.` : ""}`;
  });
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
  const writer = await openWriter(definition.destination_url, { applicationName: workerApplicationName(id), signal });
  setSurroundings(writer, () => surroundings);
  const changes = await drainParked(worker, writer).finally(() => writer.close());
  run.list.notCarried(await listShortfalls(run.host, destination));
  return `Parked changes applied: ${changes}.`;
}

async function freeSequences(run: CutoverRun, destination: Connection): Promise<string> {
  const { id } = run.host.worker.assignment;
  const offset = formatLsn(await sealSource(destination, id));
  run.list.result.offset = offset;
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
  result.pause_seconds =
    result.pause_started_at === null ? null : (Date.now() - Date.parse(result.pause_started_at)) / 1000;
  const pause = result.pause_seconds === null ? "" : ` Writes were paused for ${result.pause_seconds.toFixed(1)} s.`;
  await run.list.save({
    stage: "complete",
    state: { offset: result.offset },
    events: [
      unsafe
        ? {
            level: "warning",
            code: unsafe.code,
            message: `The destination takes writes, but differs: ${unsafe.message}`,
          }
        : { level: "info", code: "cut_over", message: `Safe to switch to the destination.${pause}` },
    ],
  });
}
