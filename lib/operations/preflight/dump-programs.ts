import { findInstalledDumpPrograms } from "../../cluster/dump-programs";
import type { PreflightCheck } from "../../domain/views/view";
import { check } from "./check";

/** pg_dump refuses a server that is newer than itself, and the same one must read both. Replication needs none. */
export async function checkDumpPrograms(upstreamMajor: number, destinationMajor: number): Promise<PreflightCheck> {
  const needed = Math.max(upstreamMajor, destinationMajor);
  const major = (await findInstalledDumpPrograms(needed))?.major ?? null;
  return check(
    "pg_dump",
    `pg_dump ${String(major)} is as new as both servers.`,
    (major === null || major < needed) && {
      level: "warning",
      message: `A cutover, and a comparison of the schemas, need pg_dump ${needed} or later. Tidemark's machine has ${major === null ? "none" : `only ${major}`}.`,
      fix: `Install it ("apt install postgresql-client-${needed}" or "brew install postgresql@${needed}"), or set TIDEMARK_POSTGRES_BIN to its bin directory. Otherwise Tidemark tries to fetch it with micromamba when it is first needed.`,
    },
  );
}
