import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { chmod, mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import { promisify } from "node:util";
import lockfile from "proper-lockfile";
import { MIB } from "../domain/limits";
import { messageOf, ProblemError } from "../domain/problem";
import { serverUser } from "./programs";

/** Root's home is closed to the user that runs the server, so root installs here. Everybody may use what is here. */
const SYSTEM_CACHE = "/var/cache/tidemark";
/** Written last. A conda environment embeds its own path, so it cannot be built aside and renamed into place. */
const COMPLETION_MARKER = ".complete";
const INSTALL_TIMEOUT_MS = 15 * 60_000;
const LOCK_POLL_MS = 500;
/** What a package needs and does not ask for. */
const UNDECLARED_NEEDS: Record<string, string[]> = { "postgresql-12": ["tzdata"] };

const run = promisify(execFile);

function ownCache(): string {
  if (serverUser()) return SYSTEM_CACHE;
  return path.join(process.env.XDG_CACHE_HOME || path.join(homedir(), ".cache"), "tidemark");
}

/** The bin directories of finished PostgreSQL installations, the newest version of each cache first. */
export async function cachedBinDirectories(): Promise<string[]> {
  const prefixes: string[] = [];
  for (const cache of new Set([ownCache(), SYSTEM_CACHE])) {
    const names = (await readdir(cache).catch(() => [])).filter((name) => name.startsWith("postgresql-"));
    prefixes.push(...names.toSorted((a, b) => b.localeCompare(a)).map((name) => path.join(cache, name)));
  }
  return prefixes.filter(isComplete).map((prefix) => path.join(prefix, "bin"));
}

function isComplete(prefix: string): boolean {
  return existsSync(path.join(prefix, COMPLETION_MARKER));
}

/** Gives the bin directory, or null where there is no micromamba. */
export async function installFromCondaForge(
  major: number,
  announce?: (message: string) => void,
): Promise<string | null> {
  try {
    return await ensureCondaPackage("postgresql", String(major), announce);
  } catch (error) {
    throw new ProblemError(
      {
        code: "postgres_install_failed",
        message: `PostgreSQL ${major} could not be installed into ${ownCache()}: ${messageOf(error)}`,
        hint: `Try again, or install it yourself ("apt install postgresql-${major}" or "brew install postgresql@${major}").`,
      },
      { cause: error },
    );
  }
}

/** Gives the bin directory of a package's own environment in the cache, or null if it is missing and micromamba too. */
export async function ensureCondaPackage(
  name: string,
  version: string,
  announce?: (message: string) => void,
  directory = `${name}-${version}`,
): Promise<string | null> {
  const cache = ownCache();
  const prefix = path.join(/* turbopackIgnore: true */ cache, directory);
  if (isComplete(prefix)) return path.join(prefix, "bin");
  if (!(await run("micromamba", ["--version"]).catch(() => null))) return null;
  announce?.(`Installing ${name} ${version} from conda-forge into ${prefix}`);
  await mkdir(cache, { recursive: true });
  await chmod(cache, 0o755);
  const release = await lockfile.lock(cache, {
    lockfilePath: path.join(cache, "install.lock"),
    stale: 30_000,
    retries: { retries: INSTALL_TIMEOUT_MS / LOCK_POLL_MS, factor: 1, minTimeout: LOCK_POLL_MS },
  });
  try {
    if (!isComplete(prefix))
      await createEnvironment(prefix, [`${name}=${version}`, ...(UNDECLARED_NEEDS[directory] ?? [])]);
  } finally {
    await release();
  }
  return path.join(prefix, "bin");
}

async function createEnvironment(prefix: string, specifications: readonly string[]): Promise<void> {
  await rm(prefix, { recursive: true, force: true });
  const create = ["create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
  // A stricter umask would make programs that the server's user cannot run.
  await run("sh", ["-c", 'umask 022 && exec micromamba "$@"', "sh", ...create, ...specifications], {
    timeout: INSTALL_TIMEOUT_MS,
    maxBuffer: 16 * MIB,
  });
  await writeFile(path.join(prefix, COMPLETION_MARKER), "");
}
