import { execFile, execFileSync } from "node:child_process";
import { chown } from "node:fs/promises";
import { promisify } from "node:util";
import { MIB } from "../domain/limits";
import { ProblemError } from "../domain/problem";

export interface ServerUser {
  name: string;
  uid: number;
  gid: number;
}

let rootsStandIn: ServerUser | undefined;

/** PostgreSQL refuses to run as root, so root borrows another account. Null for everybody else. */
export function serverUser(): ServerUser | null {
  if (process.getuid?.() !== 0) return null;
  rootsStandIn ??= lookUpUser("postgres") ?? lookUpUser("nobody");
  if (rootsStandIn) return rootsStandIn;
  throw new ProblemError({
    code: "no_server_user",
    message: 'PostgreSQL cannot run as root, and this system has no user "postgres" or "nobody" to run it as.',
    hint: "Run Tidemark as a plain user, or make one with: useradd --system postgres",
  });
}

function lookUpUser(name: string): ServerUser | undefined {
  const id = (flag: string): number => Number(execFileSync("id", [flag, name], { encoding: "utf8", stdio: "pipe" }));
  try {
    return { name, uid: id("-u"), gid: id("-g") };
  } catch {
    return undefined;
  }
}

export async function giveToServerUser(path: string): Promise<void> {
  const user = serverUser();
  if (user) await chown(path, user.uid, user.gid);
}

/** PGHOST, PGPASSWORD, PGOPTIONS and the like would fill in whatever a connection string leaves out. */
export function isPostgresVariable(name: string): boolean {
  return /^PG[A-Z]/.test(name);
}

export function withoutPostgresVariables(environment: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const kept = Object.entries(environment).filter(([name]) => !isPostgresVariable(name));
  return Object.fromEntries(kept) as NodeJS.ProcessEnv;
}

/** Options with which to spawn a program that touches a cluster's files. */
export function asServerUser(): { uid?: number; gid?: number; cwd: string; env: NodeJS.ProcessEnv } {
  const user = serverUser();
  const { PATH, LD_LIBRARY_PATH } = process.env;
  // Nothing else is inherited: our own environment holds secrets, and the server may run as another user.
  const env = { PATH, LD_LIBRARY_PATH, LC_ALL: "C" } as Partial<NodeJS.ProcessEnv> as NodeJS.ProcessEnv;
  return { uid: user?.uid, gid: user?.gid, cwd: "/", env };
}

/** Gives the program's output. A failure carries what it wrote to stderr. */
export async function runAsServerUser(program: string, args: readonly string[]): Promise<string> {
  const { stdout } = await promisify(execFile)(program, args, { ...asServerUser(), maxBuffer: 16 * MIB });
  return stdout;
}
