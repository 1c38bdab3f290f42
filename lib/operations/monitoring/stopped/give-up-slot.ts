import { isDeepStrictEqual } from "node:util";
import { Refusal, type Problem } from "../../../domain/problem";
import { updateRunningJobs } from "../../../store/jobs/jobs";
import { insertEvents } from "../../../store/sources/events";
import { writeRetainedWal } from "../../../store/sources/retained-wal";
import { changeSource, type SourceRow } from "../../../store/sources/sources";
import type { Store } from "../../../store/store";
import { removeGuard, removeSlot } from "../../../upstream/cleanup";
import { whileStopped } from "../../sources/await-worker";
import { definitionOf, refuseIfCuttingOver, withSource } from "../../sources/find-source";
import { conditionOf } from "../../sources/source-view";

/** All that the verdict rests on, and that a request or a worker may have changed since. */
function groundsOf(source: SourceRow): unknown[] {
  const { id, launchRevision, definition, cutoverStage, progress } = source;
  return [id, launchRevision, definition, cutoverStage, progress?.offset_committed, conditionOf(source).status];
}

/** The slot goes first: a source that a crash leaves in between finds it missing, and is recovered just the same. */
export function giveUpSlot(store: Store, judged: SourceRow, problem: Problem): Promise<void> {
  return withSource(store, judged.name, async (source) => {
    if (!isDeepStrictEqual(groundsOf(source), groundsOf(judged))) return;
    await store.read((db) => refuseIfCuttingOver(db, source.id));
    const footprint = { sourceId: source.id, slot: source.slot, definition: definitionOf(store, source) };
    const cause = conditionOf(source).error;
    const error = cause
      ? { ...problem, message: `${problem.message} It had stopped for this: ${cause.message}` }
      : problem;
    // A recovery takes an unbroken run of the server for proof that no commit was lost, which this one has disproved.
    const progress = cause?.code === "upstream_replaced" &&
      source.progress && { ...source.progress, upstream: { ...source.progress.upstream, started_at: undefined } };

    await whileStopped(store, source, async () => {
      const [left] = await removeSlot(footprint);
      if (left)
        throw new Refusal(409, { code: "cleanup_failed", message: `Still there: ${left}.`, hint: "Try again." });
      await store.write(async (db) => {
        await changeSource(db, source.id, {
          intent: "run",
          status: "failed",
          error,
          warnings: [],
          ...(progress && { progress }),
        });
        await writeRetainedWal(db, source.id, { retained_wal_bytes: 0 });
        await updateRunningJobs(db, source.id, { status: "failed", error });
        await insertEvents(db, source.id, [{ level: "error", code: error.code, message: error.message }]);
      });
    });
    // It would hold back the primary's vacuum for a slot that is gone. A recovery makes it again.
    await removeGuard(footprint);
  });
}
