import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import path from "node:path";
import { ProblemError } from "../domain/problem";
import { installFromCondaForge } from "./conda";
import { binDirectories } from "./places";
import { runAsServerUser } from "./programs";

export interface Binaries {
  directory: string;
  major: number;
}

export type WantedVersion = { major: number } | { majorMin: number };

/** What is installed where any recent version will do. */
const PREFERRED_MAJOR = 18;
const COMPANIONS = ["initdb", "pg_basebackup", "pg_ctl"];

/** Finds installed PostgreSQL programs, or else installs them. `announce` hears of an installation before it starts. */
export async function findBinaries(wanted: WantedVersion, announce?: (message: string) => void): Promise<Binaries> {
  const fits = ({ major }: Binaries): boolean =>
    "major" in wanted ? major === wanted.major : major >= wanted.majorMin;

  const chosen = await chosenBinaries();
  if (chosen && fits(chosen)) return chosen;
  for await (const directory of binDirectories()) {
    const found = await inspect(directory);
    if (found && fits(found)) return found;
  }

  const major = "major" in wanted ? wanted.major : Math.max(wanted.majorMin, PREFERRED_MAJOR);
  const installed = await installFromCondaForge(major, announce);
  const found = installed === null ? null : await inspect(installed);
  if (found) return found;
  throw new ProblemError({
    code: "postgres_not_found",
    message: `PostgreSQL ${"major" in wanted ? wanted.major : `${wanted.majorMin} or later`} was not found on this machine.`,
    hint:
      `Install it ("apt install postgresql-${major}" or "brew install postgresql@${major}"), ` +
      "or install micromamba and Tidemark will fetch it. " +
      "If it is in an unusual place, set TIDEMARK_POSTGRES_BIN to its bin directory.",
  });
}

async function chosenBinaries(): Promise<Binaries | null> {
  const directory = process.env.TIDEMARK_POSTGRES_BIN;
  if (!directory) return null;
  const found = await inspect(directory);
  if (found) return found;
  throw new ProblemError({
    code: "postgres_not_found",
    message: `TIDEMARK_POSTGRES_BIN is ${directory}, where there is no PostgreSQL server that can be run.`,
    hint: `Name a directory that holds postgres, ${COMPANIONS.join(", ")}. Under root, other users must be able to reach it.`,
  });
}

/** Of what a program prints for `--version`. */
export function majorIn(version: string): number | null {
  const major = /\(PostgreSQL\) (\d+)/.exec(version)?.[1];
  return major ? Number(major) : null;
}

/** Null unless the server in `candidate` is whole and the user that would run it can do so. */
async function inspect(candidate: string): Promise<Binaries | null> {
  try {
    // PATH often holds links to only a few of the programs.
    const server = await realpath(path.join(candidate, "postgres"));
    const directory = path.dirname(server);
    if (!COMPANIONS.every((name) => existsSync(path.join(directory, name)))) return null;
    const major = majorIn(await runAsServerUser(server, ["--version"]));
    return major === null ? null : { directory, major };
  } catch {
    return null;
  }
}
