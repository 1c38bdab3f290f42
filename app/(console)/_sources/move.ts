/** What the pages conclude from a move's story. */
import type { Endpoint } from "@/lib/domain/views/endpoint";
import type { MoveSide, MoveView } from "@/lib/domain/views/move-view";

export function otherSide(side: MoveSide): MoveSide {
  return side === "old" ? "new" : "old";
}

/** The running source that a cutover made. Only such a one can be finished while rows still flow. */
export function wayBackOf({ flow, may_finish, sources }: MoveView): MoveView["flow"] {
  return flow && (flow.from === "new" || may_finish || sources.length > 1) ? flow : null;
}

/** The database that a source of the move writes to, or wrote to. */
export function destinationSideOf(move: MoveView, name: string, destination: Endpoint): MoveSide {
  if (move.flow?.source === name) return otherSide(move.flow.from);
  const { host, port, database } = move.old;
  return destination.host === host && destination.port === port && destination.database === database ? "old" : "new";
}

/** A later cutover has begun its pause, so what this source's said of its destination holds no longer. */
export function isOvertaken({ sources, flow, takes_writes }: MoveView, name: string, destination: MoveSide): boolean {
  return takes_writes !== destination || sources.at(flow ? -2 : -1) !== name;
}
