export interface WorkerExit {
  /** It ended by its own choice or ours, not by a fault. */
  clean: boolean;
  /** Such as "was killed by SIGKILL". */
  detail: string;
}

export interface LaunchedWorker {
  pid?: number;
  /** Never rejects: a worker that could not be started has exited too. */
  exited: Promise<WorkerExit>;
  /** Asks the worker to end, and forces it after a bound. */
  stop(): void;
}

export interface Launcher {
  launch(source: { sourceId: string; name: string }): LaunchedWorker;
}
