/** A move as a terminal tells it. No I/O. */
import type { FinishView, MoveSide, MoveView } from "../../domain/views/move-view";
import type { DeletionView } from "../../domain/views/view";
import { describeEndpoint } from "./source-lines";
import { toned, type Line } from "./text";

export function otherSide(side: MoveSide): MoveSide {
  return side === "old" ? "new" : "old";
}

/** Before its first cutover a source may be a lasting copy, of which there is no move to tell. */
export function hasBegun({ flow, may_finish, sources }: MoveView): boolean {
  return flow?.from !== "old" || may_finish || sources.length > 1;
}

export function moveLines(move: MoveView): Line[] {
  const { takes_writes: side, flow } = move;
  return [
    side
      ? [toned("bold", `The ${side} database takes writes: `), describeEndpoint(move[side])]
      : [toned("yellow", "Writes are paused for a cutover.")],
    flow
      ? `Rows flow from the ${flow.from} database to the ${otherSide(flow.from)}, through ${flow.source}.`
      : "No rows flow between the two databases.",
    ...nextStepLines(move),
  ];
}

function nextStepLines({ takes_writes, next_step, next_source, may_finish }: MoveView): Line[] {
  if (takes_writes === null || (next_step !== "cut_over" && !may_finish))
    return [`The cutover of ${next_source} has not ended. See: tidemark jobs ${next_source}`];
  const [cutOver, finish] = [`tidemark cutover ${next_source} --reverse`, `tidemark finish ${next_source}`];
  if (next_step === "cut_over")
    return [`Next, cut over: ${cutOver}`, ...(may_finish ? [`Or stay on the old database: ${finish}`] : [])];
  return [
    `Next, once you are content with it: ${finish}`,
    ...(next_step === "go_back" ? [`Only if the move went wrong, go back: ${cutOver}`] : []),
  ];
}

export function finishLines({ deleted, left, read_only, saved_rows }: FinishView): Line[] {
  return [
    `Finished the move, and deleted ${deleted.join(", ")}.`,
    ...leftLines(left),
    ...(read_only ? [readOnlyLine(describeEndpoint(read_only.database), read_only.sql)] : []),
    ...saved_rows.map(({ name }) => `Saved rows stay: ${name}`),
  ];
}

/** `move` is as it was before. While a way back writes to the upstream, no SQL is offered that would open it. */
export function readOnlyLines(answer: DeletionView, { flow }: MoveView): Line[] {
  const { deleted, upstream_read_only, destination_read_only } = answer;
  if (destination_read_only) return [readOnlyLine("The destination", destination_read_only.sql)];
  if (!upstream_read_only) return [];
  return flow && flow.source !== deleted
    ? [`The upstream stays read-only, and ${flow.source} keeps it current.`]
    : [readOnlyLine("The upstream", upstream_read_only.sql)];
}

function readOnlyLine(subject: string, sql: string): Line {
  return [toned("yellow", `${subject} stays read-only. To undo that, run there: `), sql];
}

export function leftLines(left: string[]): Line[] {
  return left.map((remains) => [toned("yellow", "Left, to remove by hand: "), remains]);
}
