import type { Definition } from "../../domain/source/definition";
import type { SessionConnections } from "../common/connections";
import type { WorkerContext } from "../common/worker-context";
import type { Ledger, TableEvent } from "./ledger";

/** What all parts of a session share. Each adds what it alone needs. */
export interface SourceScope {
  readonly worker: WorkerContext;
  readonly connections: SessionConnections;
  readonly ledger: Ledger;
  /** Aborts when the session ends. */
  readonly signal: AbortSignal;
  /** The newest that the store gave. */
  readonly definition: Definition;
  readonly publications: string[];
  readonly ownsPublications: boolean;
}

/** Stores events that go with no rows. Events that change nothing cost no transaction. */
export async function recordEvents(
  { connections, ledger, signal }: Pick<SourceScope, "connections" | "ledger" | "signal">,
  events: readonly TableEvent[],
): Promise<void> {
  if (events.some((event) => ledger.takes(event)))
    await connections.writers.use(signal, (writer) => ledger.update(writer, () => ({ events })));
}
