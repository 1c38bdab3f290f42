import { existsSync } from "node:fs";
import { access, chmod, constants, mkdir, readdir } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import lockfile from "proper-lockfile";
import { serverUser } from "../cluster/programs";
import { serverUserCanEnter } from "../cluster/scratch-directory";
import { messageOf, ProblemError } from "../domain/problem";
import { recordDataVersion, refuseNewerData } from "./data-version";

/** The holder touches the lock each second. After a kill, the next start waits for it to go stale. */
const LOCK_STALE_MS = 5000;
const LOCK_TOUCH_MS = 1000;
const LOCK_POLL_MS = 250;
const LOCK_WAIT_MS = LOCK_STALE_MS + 2 * LOCK_TOUCH_MS;

export function defaultDataDirectory(): string {
  if (process.getuid?.() === 0) return "/var/lib/tidemark";
  return path.join(process.env.XDG_DATA_HOME || path.join(homedir(), ".local/share"), "tidemark");
}

/** Creates the directory if need be, and keeps every other Tidemark out of it until the result is called. */
export async function claimDataDirectory(
  directory: string,
  { holdsStore, lost }: { holdsStore: boolean; lost: AbortController },
): Promise<() => Promise<void>> {
  try {
    await refuseNewerData(directory);
    if (holdsStore && serverUser()) await createForServerUser(directory);
    else await mkdir(directory, { recursive: true, mode: 0o700 });
    // Fails at once where the lock would be tried in vain for seconds.
    await access(directory, constants.W_OK);
    const release = await lockfile.lock(directory, {
      lockfilePath: path.join(directory, "lock"),
      stale: LOCK_STALE_MS,
      update: LOCK_TOUCH_MS,
      retries: { retries: LOCK_WAIT_MS / LOCK_POLL_MS, factor: 1, minTimeout: LOCK_POLL_MS },
      onCompromised: () => {
        lost.abort(
          new ProblemError({
            code: "data_directory_lost",
            message: `The lock on ${directory} was removed or taken over, so this Tidemark has stopped.`,
            hint: "Make sure that no other Tidemark runs on that directory, and start again.",
          }),
        );
      },
    });
    if (holdsStore) await recordDataVersion(directory);
    // A lock that was lost cannot be released.
    return () => release().catch(() => undefined);
  } catch (error) {
    if (error instanceof ProblemError) throw error;
    if ((error as NodeJS.ErrnoException).code === "ELOCKED")
      throw new ProblemError({
        code: "data_directory_in_use",
        message: `Another Tidemark is running on the data directory ${directory}.`,
        hint: "Stop that one first, or give this one its own directory with --data-dir.",
      });
    throw new ProblemError({
      code: "data_directory_unusable",
      message: `The data directory ${directory} cannot be used: ${messageOf(error)}`,
      hint: "Give --data-dir a directory that this user can write to.",
    });
  }
}

/** The server's user must pass through, and needs no more: each secret inside is closed to it. */
async function createForServerUser(directory: string): Promise<void> {
  const missing: string[] = [];
  let existing = directory;
  for (; !existsSync(existing); existing = path.dirname(existing)) missing.unshift(existing);

  // An empty directory was made for us. The mode of one with somebody's files in it is not ours to change.
  const isEmpty = (await readdir(existing)).length === 0 && existing === directory;
  const mustBeOpen = isEmpty ? path.dirname(directory) : existing;
  if (!(await serverUserCanEnter(mustBeOpen)))
    throw new ProblemError({
      code: "data_directory_unreachable",
      message:
        `Under root the store runs as the user "${serverUser()?.name ?? ""}", ` +
        `who cannot enter ${mustBeOpen} to reach the data directory ${directory}.`,
      hint:
        `Choose another --data-dir, such as ${defaultDataDirectory()}; ` +
        `or let others pass with "chmod o+x" on ${mustBeOpen} and the directories above it; or use --store-url.`,
    });

  if (isEmpty && !(await serverUserCanEnter(directory))) await chmod(directory, 0o711);
  for (const each of missing) {
    await mkdir(each, { recursive: true });
    await chmod(each, 0o711);
  }
}
