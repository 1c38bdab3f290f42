import { readFile } from "node:fs/promises";
import path from "node:path";
import { giveToServerUser } from "../../lib/cluster/programs";
import type { TestPostgres } from "./postgres";
import { runProgram } from "./run-program";

/** Signs itself. It is written to the server's directory, where the one named `server` is that server's own. */
export async function makeCertificate(server: TestPostgres, name: string, commonName: string) {
  const [cert, key] = ["crt", "key"].map((ending) => path.join(server.directory, `${name}.${ending}`));
  await runProgram("openssl", [
    ...["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", `/CN=${commonName}`],
    ...["-out", cert!, "-keyout", key!],
  ]);
  await giveToServerUser(key!);
  await giveToServerUser(cert!);
  return { certificate: await readFile(cert!, "utf8"), key: await readFile(key!, "utf8") };
}
