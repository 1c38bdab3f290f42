/** Files that are costly to make and the same for every test. They last for one run of vitest, so none is ever stale. */
import { existsSync } from "node:fs";
import { mkdtemp, rename } from "node:fs/promises";
import path from "node:path";
import type { TestProject } from "vitest/node";
import { giveToServerUser } from "../../lib/cluster/programs";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";

/** Vitest's global setup. Gives its teardown. */
export async function setup(project: TestProject): Promise<() => Promise<void>> {
  const root = await makeScratchDirectory("tidemark-run-");
  const renew = async () => void (process.env.TIDEMARK_TEST_CACHE = await makeDirectoryIn(root));
  await renew();
  project.onTestsRerun(renew);
  return () => removeDirectory(root);
}

/** The directory that `fill` has filled, now or for an earlier caller. Null where there is no cache. */
export async function cachedForRun(name: string, fill: (directory: string) => Promise<void>): Promise<string | null> {
  const cache = process.env.TIDEMARK_TEST_CACHE;
  if (!cache) return null;
  const directory = path.join(cache, name);
  if (existsSync(directory)) return directory;
  const draft = await makeDirectoryIn(cache);
  await fill(draft);
  // Of several that made it at once, the first wins.
  await rename(draft, directory).catch((error: unknown) => {
    if (!existsSync(directory)) throw error;
  });
  return directory;
}

async function makeDirectoryIn(parent: string): Promise<string> {
  const directory = await mkdtemp(parent + path.sep);
  await giveToServerUser(directory);
  return directory;
}
