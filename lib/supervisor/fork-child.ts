import { fork, type ChildProcess } from "node:child_process";

export interface ChildOptions {
  entryFile: string;
  args: string[];
  /** The whole environment. Secrets go here, never in `args`, which every user of the machine can see. */
  environment: NodeJS.ProcessEnv;
  /** Takes all that the child writes, which otherwise goes to our own stdout and stderr. */
  onOutput?: (text: string) => void;
  stopTimeoutMs?: number;
}

export interface ChildExit {
  /** It ended by its own choice or ours, not by a fault. */
  clean: boolean;
  /** Such as "was killed by SIGKILL". */
  detail: string;
}

export interface ForkedChild {
  process: ChildProcess;
  /** Never rejects: a child that could not be started has exited too. */
  exited: Promise<ChildExit>;
  /** Asks the child to end, and forces it after a bound. */
  stop(): void;
}

const STOP_TIMEOUT_MS = 8000;

/** Forks a Node program. It learns of our end, however abrupt, from its `disconnect` event. */
export function forkChild(options: ChildOptions): ForkedChild {
  const { onOutput, stopTimeoutMs = STOP_TIMEOUT_MS } = options;
  const output = onOutput ? "pipe" : "inherit";
  const child = fork(options.entryFile, options.args, {
    env: options.environment,
    execArgv: [],
    stdio: ["ignore", output, output, "ipc"],
  });
  if (onOutput) for (const stream of [child.stdout, child.stderr]) stream?.setEncoding("utf8").on("data", onOutput);

  const exited = new Promise<ChildExit>((resolve) => {
    child.on("error", (error) => {
      if (child.pid === undefined) resolve({ clean: false, detail: `could not be started: ${error.message}` });
    });
    child.once("close", (code, signal) => {
      resolve({ clean: code === 0, detail: signal ? `was killed by ${signal}` : `exited with code ${String(code)}` });
    });
  });

  return {
    process: child,
    exited,
    stop() {
      child.kill("SIGTERM");
      const timer = setTimeout(() => child.kill("SIGKILL"), stopTimeoutMs);
      void exited.then(() => {
        clearTimeout(timer);
      });
    },
  };
}
