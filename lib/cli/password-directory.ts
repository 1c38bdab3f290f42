import { realpath, stat } from "node:fs/promises";
import { ProblemError } from "../domain/problem";
import { isWithin, PASSWORD_DIRECTORY_VARIABLE } from "../postgres/password-file";

function unfit(directory: string, fault: string): ProblemError {
  return new ProblemError({
    code: "bad_setting",
    message: `The folder of password files (--password-dir or ${PASSWORD_DIRECTORY_VARIABLE}), ${directory}, ${fault}.`,
    hint: "Name a folder that holds nothing but the databases' passwords.",
  });
}

/** Lets the connections of this process, and of those that it starts, name the folder's files. */
export async function adoptPasswordDirectory(options: { passwordDir?: string; dataDir: string }): Promise<void> {
  const { passwordDir, dataDir } = options;
  if (passwordDir === undefined) return;
  const stats = await stat(passwordDir).catch(() => null);
  if (!stats?.isDirectory()) throw unfit(passwordDir, "is not a folder that can be opened");
  // A first start has yet to make it.
  const data = await realpath(dataDir).catch(() => dataDir);
  if (isWithin(passwordDir, dataDir) || isWithin(await realpath(passwordDir), data))
    throw unfit(passwordDir, "holds the data directory, so a connection could send the secret key to any server");
  process.env[PASSWORD_DIRECTORY_VARIABLE] = passwordDir;
}
