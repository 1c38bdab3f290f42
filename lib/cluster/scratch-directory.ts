import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { giveToServerUser, runAsServerUser, serverUser } from "./programs";

/** Whether the user that runs servers can get into `directory`. */
export async function serverUserCanEnter(directory: string): Promise<boolean> {
  if (!serverUser()) return true;
  return runAsServerUser("/bin/sh", ["-c", 'cd "$0"', directory]).then(
    () => true,
    () => false,
  );
}

/** A new temporary directory in which a cluster can live. The caller removes it. */
export async function makeScratchDirectory(prefix: string): Promise<string> {
  // Root's own TMPDIR may be closed to the server's user.
  const parent = (await serverUserCanEnter(tmpdir())) ? tmpdir() : "/tmp";
  const directory = await mkdtemp(path.join(parent, prefix));
  await giveToServerUser(directory);
  return directory;
}

export async function removeDirectory(directory: string): Promise<void> {
  await rm(directory, { recursive: true, force: true, maxRetries: 5 });
}
