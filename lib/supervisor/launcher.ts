import type { Logger } from "pino";
import type { WantedWorker, WorkerState } from "../store/workers/supervision";

/** What a supervisor gives its launcher. */
export interface FleetHost {
  log: Logger;
  /** Asks for a pass at once. */
  wake: () => void;
  /** Queues news of a worker for the store. */
  record: (sourceId: string, state: WorkerState) => void;
}

/** One supervisor's workers. */
export interface Fleet {
  /** Called before what is wanted is read. */
  takeInExits?(): void;
  /** Gets every source, and only while this supervisor is the active one. Never rejects. */
  reconcile(sources: WantedWorker[]): void | Promise<void>;
  /** When it next needs a pass. */
  msUntilDue?(): number;
  /** Another supervisor is active: what is known here will be out of date when this one's turn comes. */
  standBy(): void;
  stop(): Promise<void>;
}

export type Launcher = (host: FleetHost) => Fleet;

/** Another process manager runs `tidemark worker`, and those workers follow the store by themselves. */
export const externalLauncher: Launcher = () => ({
  reconcile: () => undefined,
  standBy: () => undefined,
  stop: () => Promise.resolve(),
});
