/** Where PostgreSQL's programs may be installed. */
import { execFile } from "node:child_process";
import { readdir } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import { cachedBinDirectories } from "./conda";

const PG_CONFIG_TIMEOUT_MS = 10_000;
/** On Apple silicon, on Intel and on Linux. Homebrew links none of its PostgreSQL formulae into `PATH`. */
const HOMEBREW_PREFIXES = ["/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"];

/** Folders with an entry for each version, whose name the pattern matches. */
function versionFolders(): [folder: string, entry: RegExp][] {
  const { HOMEBREW_PREFIX } = process.env;
  const prefixes = new Set([...(HOMEBREW_PREFIX ? [HOMEBREW_PREFIX] : []), ...HOMEBREW_PREFIXES]);
  return [
    ["/usr/lib/postgresql", /^\d/],
    ...[...prefixes].map((prefix): [string, RegExp] => [path.join(prefix, "opt"), /^(postgresql|libpq)(@\d+)?$/]),
    ["/Applications/Postgres.app/Contents/Versions", /^\d/],
  ];
}

/** In order of preference, and within one packager's the newest first. They need not exist. */
export async function* binDirectories(): AsyncGenerator<string> {
  yield* (process.env.PATH ?? "").split(path.delimiter).filter(Boolean);
  const configured = await promisify(execFile)("pg_config", ["--bindir"], { timeout: PG_CONFIG_TIMEOUT_MS }).catch(
    () => null,
  );
  if (configured) yield configured.stdout.trim();
  for (const [folder, entry] of versionFolders()) {
    const names = (await readdir(folder).catch(() => [])).filter((name) => entry.test(name));
    names.sort((a, b) => b.localeCompare(a, "en", { numeric: true }));
    yield* names.map((name) => path.join(folder, name, "bin"));
  }
  yield* await cachedBinDirectories();
}
