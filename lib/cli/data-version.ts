import { existsSync } from "node:fs";
import { readFile, rename, writeFile } from "node:fs/promises";
import path from "node:path";
import { ProblemError } from "../domain/problem";

/** Of the files in the data directory. The store inside it has a version of its own. */
export const DATA_VERSION = 1;

const fileIn = (directory: string): string => path.join(directory, "version");

/** A directory that names no version is new. */
export async function refuseNewerData(directory: string): Promise<void> {
  if (!existsSync(fileIn(directory))) return;
  const text = (await readFile(fileIn(directory), "utf8")).trim();
  if (!/^\d+$/.test(text)) throw new Error(`its file "version" is not Tidemark's, which holds one number`);
  if (Number(text) > DATA_VERSION)
    throw new ProblemError({
      code: "data_directory_too_new",
      message: `The data directory ${directory} has version ${text}; this release knows up to ${DATA_VERSION}. Nothing in it has been changed.`,
      hint: "Upgrade Tidemark, or start it with another --data-dir.",
    });
}

/** For a directory that the caller has claimed. A crash leaves the whole file or none. */
export async function recordDataVersion(directory: string): Promise<void> {
  const file = fileIn(directory);
  if (existsSync(file)) return;
  await writeFile(`${file}.new`, `${DATA_VERSION}\n`, { mode: 0o600, flush: true });
  await rename(`${file}.new`, file);
}
