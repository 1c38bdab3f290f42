/** Peers that take part where they are installed. Debian has both for PostgreSQL 15, so they need `--major 15` there. */
import { mkdtemp, rm } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { findProgram } from "../scripts/debian.mjs";
import { runProgram } from "../test/support/run-program";
import { TidemarkPeer, dumpSchema, newPeers, type Peer } from "./peers";
import { secondsOf, untilRow, withClient, type Stage } from "./stage";

/** It cannot carry updates or deletes of a table without a key. */
class PglogicalPeer implements Peer {
  readonly name = "pglogical";

  constructor(
    private readonly stage: Stage,
    private readonly database: string,
    readonly copy: string,
  ) {}

  async prepare(): Promise<void> {
    const { upstream, destination } = this.stage;
    await destination.psql(this.copy, await dumpSchema(this.stage, this.database));
    for (const [server, database] of [
      [upstream, this.database],
      [destination, this.copy],
    ] as const)
      await server.psql(
        database,
        `CREATE EXTENSION IF NOT EXISTS pglogical; SELECT pglogical.create_node('${database}', '${server.url(database)}')`,
      );
  }

  async create(): Promise<void> {
    const { upstream, destination } = this.stage;
    await upstream.query(
      this.database,
      `SELECT pglogical.replication_set_add_table(CASE WHEN relhasindex THEN 'default' ELSE 'default_insert_only' END, oid)
       FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace`,
    );
    await destination.query(
      this.copy,
      `SELECT pglogical.create_subscription('${this.copy}', '${upstream.url(this.database)}')`,
    );
    await withClient(destination.url(this.copy), (client) =>
      untilRow(client, "SELECT FROM pglogical.show_subscription_status() WHERE status = 'replicating'", 25),
    );
  }

  async pause(): Promise<void> {
    await this.stage.destination.query(this.copy, `SELECT pglogical.alter_subscription_disable('${this.copy}', true)`);
  }

  async resume(): Promise<void> {
    await this.stage.destination.query(this.copy, `SELECT pglogical.alter_subscription_enable('${this.copy}', true)`);
  }

  usage(): Promise<null> {
    return Promise.resolve(null);
  }

  async remove(): Promise<void> {
    const { upstream, destination } = this.stage;
    await destination.query(this.copy, `SELECT pglogical.drop_subscription('${this.copy}')`);
    await withClient(upstream.url(this.database), (client) =>
      untilRow(
        client,
        "SELECT WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE plugin = 'pglogical_output' AND active)",
      ),
    );
    await upstream.psql(this.database, `SELECT pglogical.drop_node('${this.database}'); DROP EXTENSION pglogical`);
    await this.stage.dropDatabase(destination, this.copy);
  }
}

/** Null unless it is installed and names the servers' version among those that it works with. */
export async function findPgcopydb(major: number): Promise<string | null> {
  const program = findProgram("pgcopydb");
  if (!program) return null;
  const versions = /compatible with Postgres (.*)/.exec(await runProgram(program, ["--version"]))?.[1] ?? "";
  return versions.split(/\D+/).includes(String(major)) ? program : null;
}

/** A copy of schema and rows, which sets up no stream. */
export async function timePgcopydb(stage: Stage, program: string, database: string): Promise<number> {
  const { upstream, destination } = stage;
  const copy = await stage.newDatabase(destination);
  const directory = await mkdtemp(path.join(os.tmpdir(), "tidemark-bench-"));
  const ends = ["--source", upstream.url(database), "--target", destination.url(copy)];
  try {
    await stage.settle();
    const seconds = await secondsOf(() => runProgram(program, ["clone", ...ends, "--dir", directory]));
    await stage.requireEqual(database, copy);
    return seconds;
  } finally {
    await rm(directory, { recursive: true });
    await stage.dropDatabase(destination, copy);
  }
}

/** Tidemark, a native subscription and, where the servers have it, pglogical. */
export async function allPeers(stage: Stage, database: string): Promise<Peer[]> {
  if (stage.isAlone) return [new TidemarkPeer(stage, database, await stage.newDatabase(stage.destination))];
  const peers = await newPeers(stage, database);
  if (!stage.hasPglogical) return peers;
  return [...peers, new PglogicalPeer(stage, database, await stage.newDatabase(stage.destination))];
}
