import { forkChild, type ChildOptions } from "./fork-child";
import type { Launcher } from "./launcher";

/** Runs each worker as a child of this process. */
export function processLauncher(options: Omit<ChildOptions, "args">): Launcher {
  return { launch: ({ sourceId, name }) => forkChild({ ...options, args: [sourceId, name] }) };
}
