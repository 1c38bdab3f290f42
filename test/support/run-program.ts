import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { withoutPostgresVariables } from "../../lib/cluster/programs";
import { GIB } from "../../lib/domain/limits";

/** Runs a client program to its end and gives its output. A failure carries what it wrote to stderr. */
export async function runProgram(program: string, args: string[], input = ""): Promise<string> {
  const env = { ...withoutPostgresVariables(process.env), PGCLIENTENCODING: "UTF8" };
  const running = promisify(execFile)(program, args, { env, maxBuffer: GIB / 4 });
  // A program that stops at an error leaves the rest of its input unread; its exit status tells of that.
  running.child.stdin?.on("error", () => undefined).end(input);
  return (await running).stdout;
}
