import type { MoveSide, MoveView } from "../../domain/views/move-view";
import { readRunningJobs } from "../../store/jobs/jobs";
import { readLegs } from "../../store/jobs/moves";
import type { SourceRow } from "../../store/sources/sources";
import type { Database } from "../../store/store";

export async function readMove(db: Database, source: SourceRow): Promise<MoveView> {
  const legs = await readLegs(db, source);
  const last = legs.at(-1) ?? source;
  const { name, definition, move, cutoverStage } = last;
  const isBackwards = (move?.leg ?? 0) % 2 === 1;
  const [from, to]: [MoveSide, MoveSide] = isBackwards ? ["new", "old"] : ["old", "new"];
  const [upstream, destination] = [definition.primary ?? definition.upstream, definition.destination];
  const cutovers = (await readRunningJobs(db, last.id, "cutover")).filter(({ request }) => !request.rehearse);
  const isPaused = cutoverStage === "sealed" || cutovers.some(({ result }) => result?.pause_started_at);
  const isComplete = cutoverStage === "complete";
  // Its way back may have been cut over, and deleted since.
  const writable = isComplete && move?.wayBack !== "returned" ? to : from;
  return {
    old: isBackwards ? destination : upstream,
    new: isBackwards ? upstream : destination,
    takes_writes: isPaused && !isComplete ? null : writable,
    flow: cutoverStage === null ? { source: name, from } : null,
    next_step: isComplete ? "finish" : isBackwards ? "go_back" : "cut_over",
    next_source: name,
    may_finish: cutovers.length === 0 && (isComplete || (cutoverStage === null && Boolean(move?.start))),
    sources: legs.map((leg) => leg.name),
  };
}
