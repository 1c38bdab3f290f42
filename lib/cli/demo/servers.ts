import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import type { Binaries } from "../../cluster/binaries";
import { Cluster } from "../../cluster/cluster";
import { freePort } from "../../cluster/free-port";
import { giveToServerUser } from "../../cluster/programs";
import type { DemoDatabases } from "../../domain/demo";
import { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../../postgres/quote";
import type { Defer } from "../cleanups";
import { SHOP_SCHEMA } from "./shop";

const SUPERUSER = "postgres";
const OWNER = "shop";
const SETTINGS = {
  wal_level: "logical",
  max_replication_slots: "40",
  max_wal_senders: "40",
  max_slot_wal_keep_size: "2GB",
  wal_keep_size: "256MB",
  hot_standby_feedback: "on",
  shared_buffers: "64MB",
  fsync: "off",
  // Images of whole pages would dwarf the shop's own writes on the charts.
  full_page_writes: "off",
};
const SETUP = { applicationName: "tidemark demo" };

/**
 * Starts an upstream with the shop in it, a standby of it and an empty destination, all under `directory`. Gives the
 * connection strings of the shop's owner, a plain role with REPLICATION.
 */
export async function startDemoServers(binaries: Binaries, directory: string, defer: Defer): Promise<DemoDatabases> {
  const passwords = { [SUPERUSER]: randomBytes(16).toString("hex"), [OWNER]: randomBytes(16).toString("hex") };
  const urlOf = ({ port }: Cluster, database: string, user: keyof typeof passwords = OWNER): string =>
    `postgres://${user}:${passwords[user]}@127.0.0.1:${port}/${database}`;

  async function startServer(name: string, create: (cluster: Cluster) => Promise<void>): Promise<Cluster> {
    const place = { directory: path.join(directory, name), logFile: path.join(directory, `${name}.log`) };
    const cluster = new Cluster({ binaries, ...place, port: await freePort() });
    defer(() => cluster.stop("immediate"));
    await create(cluster);
    await cluster.configure(SETTINGS);
    await cluster.start();
    return cluster;
  }

  async function startPrimary(name: string, databases: string[]): Promise<Cluster> {
    const cluster = await startServer(name, (empty) =>
      empty.initialize({ superuser: SUPERUSER, password: passwords[SUPERUSER], disposable: true }),
    );
    await Connection.using(urlOf(cluster, "postgres", SUPERUSER), SETUP, async (connection) => {
      await connection.execute(`CREATE ROLE ${OWNER} LOGIN REPLICATION PASSWORD ${quoteLiteral(passwords[OWNER])}`);
      for (const database of databases)
        await connection.execute(`CREATE DATABASE ${quoteIdentifier(database)} OWNER ${OWNER}`);
    });
    return cluster;
  }

  const upstream = await startPrimary("upstream", ["shop"]);
  await Connection.using(urlOf(upstream, "shop"), SETUP, (connection) => connection.execute(SHOP_SCHEMA));
  await Connection.using(urlOf(upstream, "shop", SUPERUSER), SETUP, async (connection) => {
    await connection.execute(`GRANT EXECUTE ON FUNCTION pg_promote, pg_log_standby_snapshot TO ${OWNER}`);
    // Now, so that autovacuum does not fill the first minute's chart with its own WAL.
    await connection.execute("VACUUM (FREEZE, ANALYZE)");
  });

  const passwordFile = path.join(directory, "standby.pgpass");
  await writeFile(passwordFile, `*:*:*:${OWNER}:${passwords[OWNER]}\n`, { mode: 0o600 });
  await giveToServerUser(passwordFile);
  const standby = await startServer("standby", (empty) =>
    empty.initializeAsStandby({ port: upstream.port, user: OWNER, passwordFile }),
  );

  const destination = await startPrimary("destination", ["shop_copy", "shop_reports", "shop_spare"]);
  return {
    upstream: urlOf(upstream, "shop"),
    standby: urlOf(standby, "shop"),
    destination: urlOf(destination, "shop_copy"),
    standbyDestination: urlOf(destination, "shop_reports"),
    spareDestination: urlOf(destination, "shop_spare"),
  };
}
