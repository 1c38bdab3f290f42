import { ProblemError } from "../domain/problem";
import { forkChild, type ForkedChild } from "../supervisor/fork-child";
import type { Service } from "./keep-running";
import type { Address } from "./listen";
import { WEB_ENTRY_FILE } from "./package-root";

export interface WebSettings extends Address {
  allowedHosts: string[];
  dev: boolean;
}

/** Next.js runs in a process of its own: it swallows uncaught exceptions, and its crash must stop no worker. */
export function webChild(settings: WebSettings, environment: NodeJS.ProcessEnv): Service {
  let child: ForkedChild | undefined;
  return {
    async start() {
      child = forkChild({
        entryFile: WEB_ENTRY_FILE,
        args: [JSON.stringify(settings)],
        environment: {
          ...environment,
          NODE_ENV: settings.dev ? "development" : "production",
          NEXT_TELEMETRY_DISABLED: "1",
        },
      });
      const ended = child.exited.then((exit) => exit.detail);
      const listening = new Promise<null>((resolve) => {
        child?.process.on("message", (message) => {
          if (message === "listening") resolve(null);
        });
      });
      const earlyEnd = await Promise.race([listening, ended]);
      if (earlyEnd === null) return { ended };
      throw new ProblemError({
        code: "web_did_not_start",
        message: `The web server ${earlyEnd} as it started.`,
        hint: "Its own message is above.",
      });
    },
    async stop() {
      child?.stop();
      await child?.exited;
    },
  };
}
