/**
 * Passwords that something else keeps current, such as IAM tokens. A request names the file and also the server that is
 * sent its content, so only the files of one folder may be named. No message quotes the name or the content.
 */
import { constants } from "node:fs";
import { open, realpath } from "node:fs/promises";
import path from "node:path";
import { KIB } from "../domain/limits";
import { ProblemError, TransientError } from "../domain/problem";

/** Child processes get the folder through it too. */
export const PASSWORD_DIRECTORY_VARIABLE = "TIDEMARK_PASSWORD_DIR";

/** PostgreSQL takes no longer token. */
const PASSWORD_BYTES_MAX = 64 * KIB;
const CONTENT_HINT = "Write the password alone into it, as one line of UTF-8.";

/** Never definite: whatever writes the file may be in the middle of that, and it is read again at the next attempt. */
function unusable(fault: string, hint: string): TransientError {
  return new TransientError({ code: "password_file", message: `The connection's password_file ${fault}.`, hint });
}

export function isWithin(directory: string, file: string): boolean {
  return path.relative(directory, file).split(path.sep)[0] !== "..";
}

/** Links are followed while they stay in the folder, since Kubernetes mounts a Secret's files as such. */
async function locate(directory: string, name: string): Promise<string> {
  const named = path.resolve(directory, name);
  // Before anything is looked up, so that no answer tells which files exist elsewhere.
  if (isWithin(directory, named)) {
    const [folder, file] = await Promise.all([realpath(directory), realpath(named)]);
    if (isWithin(folder, file)) return file;
  }
  throw unusable("lies outside the folder of password files", "Name a file in the folder that --password-dir gives.");
}

async function readText(file: string): Promise<string> {
  // Opening a named pipe would wait for ever.
  const handle = await open(file, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = await handle.stat();
    if (!stats.isFile()) throw unusable("is not a plain file", CONTENT_HINT);
    if (stats.size > PASSWORD_BYTES_MAX) throw unusable("is too large for a password", CONTENT_HINT);
    return new TextDecoder("utf-8", { fatal: true }).decode(await handle.readFile());
  } finally {
    await handle.close();
  }
}

export async function readPasswordFile(name: string): Promise<string> {
  const directory = process.env[PASSWORD_DIRECTORY_VARIABLE];
  if (!directory)
    throw unusable(
      "cannot be read, since Tidemark has no folder of password files",
      `Start the server, and each worker that runs elsewhere, with --password-dir or ${PASSWORD_DIRECTORY_VARIABLE}.`,
    );
  const text = await locate(directory, name)
    .then(readText)
    .catch((error: unknown) => {
      if (error instanceof ProblemError) throw error;
      const { code = "" } = error as NodeJS.ErrnoException;
      if (code === "ERR_ENCODING_INVALID_ENCODED_DATA") throw unusable("is not UTF-8", CONTENT_HINT);
      throw unusable(
        `cannot be read (${code})`,
        "Check its name, and that Tidemark's user may read it in the folder that --password-dir gives.",
      );
    });
  const [password, ...others] = text.split(/[\r\n]/).filter((line) => line.trim());
  if (password === undefined) throw unusable("is empty", CONTENT_HINT);
  if (password.includes("\0")) throw unusable("is not UTF-8", CONTENT_HINT);
  if (others.length > 0) throw unusable("has several lines", CONTENT_HINT);
  return password;
}
