import { Option, type Command } from "commander";
import { ProblemError } from "../domain/problem";
import { externalLauncher, type Launcher } from "../supervisor/launcher";

const LAUNCHERS = ["process", "external"] as const;

export interface LauncherOptions {
  launcher: (typeof LAUNCHERS)[number];
}

export function addLauncherOptions(command: Command): Command {
  return command.addOption(
    new Option("--launcher <kind>", "what runs the workers")
      .env("TIDEMARK_LAUNCHER")
      .choices(LAUNCHERS)
      .default("process"),
  );
}

/** Undefined for child processes, whose launcher needs what only a running server has. */
export async function chooseLauncher(
  options: LauncherOptions,
  storeUrl: string | undefined,
): Promise<Launcher | undefined> {
  if (options.launcher === "process") return undefined;
  if (!storeUrl)
    throw new ProblemError({
      code: "bad_setting",
      message: `--launcher ${options.launcher} needs a store that its workers can reach, and the private store is closed to them.`,
      hint: "Name a PostgreSQL database with --store-url or TIDEMARK_STORE_URL.",
    });
  return Promise.resolve(externalLauncher);
}
