import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, readFile, rename, stat, writeFile } from "node:fs/promises";
import path from "node:path";
import { ProblemError } from "../domain/problem";

export interface Secret {
  value: string;
  /** The file that holds it, or the environment variable's name. */
  origin: string;
  isNew: boolean;
}

export type AdminToken = Secret & { isInFile: boolean };

const SECRET_BYTES = 32;

/** Reads a secret that only this user can read, or makes it. */
export async function secretInFile(file: string, encoding: "base64" | "hex"): Promise<Secret> {
  if (existsSync(file)) {
    // A restored copy may be open to others. A mounted secret cannot be changed, and its mode is its provider's affair.
    if ((await stat(file)).mode & 0o077) await chmod(file, 0o600).catch(() => undefined);
    return { value: (await readFile(file, "utf8")).trim(), origin: file, isNew: false };
  }
  const value = randomBytes(SECRET_BYTES).toString(encoding);
  // A crash must leave the whole secret or none of it.
  await writeFile(`${file}.new`, `${value}\n`, { mode: 0o600, flush: true });
  await rename(`${file}.new`, file);
  return { value, origin: file, isNew: true };
}

function secretInEnvironment(name: string): Secret | null {
  const value = process.env[name]?.trim();
  return value ? { value, origin: name, isNew: false } : null;
}

export async function loadAdminToken(dataDirectory: string): Promise<AdminToken> {
  const given = secretInEnvironment("TIDEMARK_TOKEN");
  const token = given ?? (await secretInFile(path.join(dataDirectory, "token"), "hex"));
  if (/^[ -~]+$/.test(token.value)) return { ...token, isInFile: !given };
  throw new ProblemError({
    code: "bad_setting",
    message: `The admin token in ${token.origin} is empty or has characters that an HTTP header cannot carry.`,
    hint: 'Use printable ASCII, such as the output of "openssl rand -hex 32".',
  });
}

export async function loadSecretKey(dataDirectory: string): Promise<string> {
  const key =
    secretInEnvironment("TIDEMARK_SECRET_KEY") ??
    (await secretInFile(path.join(dataDirectory, "secret-key"), "base64"));
  const bytes = Buffer.from(key.value, "base64");
  if (bytes.length === SECRET_BYTES) return bytes.toString("base64");
  throw new ProblemError({
    code: "bad_setting",
    message: `The secret key in ${key.origin} is not ${SECRET_BYTES} bytes in base64.`,
    hint: `Restore the key that this store was used with. For a new store, make one with "openssl rand -base64 ${SECRET_BYTES}".`,
  });
}
