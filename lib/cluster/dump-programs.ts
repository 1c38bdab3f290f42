/** Finds pg_dump and pg_restore, which a client's package has without a server. */
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import { findBinaries, majorIn, type Binaries } from "./binaries";
import { binDirectories } from "./places";

const VERSION_TIMEOUT_MS = 10_000;

async function inspect(candidate: string): Promise<Binaries | null> {
  try {
    const program = await realpath(path.join(candidate, "pg_dump"));
    const directory = path.dirname(program);
    // Debian's PATH has links to a wrapper, which chooses a version by the user and the environment.
    if (path.basename(program) !== "pg_dump" || !existsSync(path.join(directory, "pg_restore"))) return null;
    const major = majorIn((await promisify(execFile)(program, ["--version"], { timeout: VERSION_TIMEOUT_MS })).stdout);
    return major === null ? null : { directory, major };
  } catch {
    return null;
  }
}

/** The first that are of `majorMin` or later, or else the newest, or null where there are none. It installs nothing. */
export async function findInstalledDumpPrograms(majorMin: number): Promise<Binaries | null> {
  const { TIDEMARK_POSTGRES_BIN } = process.env;
  let newest = TIDEMARK_POSTGRES_BIN ? await inspect(TIDEMARK_POSTGRES_BIN) : null;
  if (newest && newest.major >= majorMin) return newest;
  for await (const directory of binDirectories()) {
    const found = await inspect(directory);
    if (found && found.major >= majorMin) return found;
    if (found && found.major > (newest?.major ?? 0)) newest = found;
  }
  return newest;
}

/** Installs them if need be. */
export async function findDumpPrograms(majorMin: number): Promise<Binaries> {
  const installed = await findInstalledDumpPrograms(majorMin);
  return installed && installed.major >= majorMin ? installed : findBinaries({ majorMin });
}
