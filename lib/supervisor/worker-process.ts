import { forkChild, type ChildOptions, type ForkedChild } from "./fork-child";

export interface SourceName {
  sourceId: string;
  name: string;
}

export interface WorkerProcess extends ForkedChild {
  assign(source: SourceName): void;
}

/** A worker sends its parent a message this often. */
export const PULSE_MS = 2000;
/** Counted in the parent's own ticks, so that a machine that was suspended kills no worker as it wakes. */
const MISSED_PULSES_MAX = 10;
/** Loading the code sends none, and takes long on an overloaded machine, where a kill would only start it over. */
const LOADING_PULSES = 60;
/** A process's title can be no longer than its arguments were. */
const ROOM_FOR_TITLE = " ".repeat(80);

/** Forks a worker, which loads its code and then waits for a source. One that freezes is killed. */
export function forkWorker(options: Omit<ChildOptions, "args">): WorkerProcess {
  const child = forkChild({ ...options, args: [ROOM_FOR_TITLE] });
  let missedPulses = -LOADING_PULSES;
  child.process.on("message", () => (missedPulses = 0));
  const watchdog = setInterval(() => {
    if (++missedPulses > MISSED_PULSES_MAX) child.process.kill("SIGKILL");
  }, PULSE_MS);

  return {
    ...child,
    exited: child.exited.then((exit) => {
      clearInterval(watchdog);
      if (missedPulses <= MISSED_PULSES_MAX) return exit;
      return { clean: false, detail: `gave no sign of life for ${(MISSED_PULSES_MAX * PULSE_MS) / 1000} seconds` };
    }),
    assign({ sourceId, name }) {
      // Its exit tells of a failure to send.
      if (child.process.connected) child.process.send({ sourceId, name }, () => undefined);
    },
  };
}
