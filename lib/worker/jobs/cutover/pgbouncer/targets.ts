/** Tells which of the source's databases a PgBouncer leads to. It may know a server by another name than Tidemark does. */
import { lookup } from "node:dns/promises";
import type { Definition } from "../../../../domain/source/definition";
import { parseConnectionString } from "../../../../postgres/connection-string";
import type { PgBouncer, PooledDatabase } from "../../../../postgres/pgbouncer";

export type Target = "upstream" | "destination" | "elsewhere";

const LOCAL = "local";

async function addressesOf(host: string | null): Promise<string[]> {
  if (host === null || host.startsWith("/")) return [LOCAL];
  const found = await lookup(host, { all: true }).catch(() => []);
  return [host.toLowerCase(), ...found.map(({ address }) => (/^(127\.0\.0\.1|::1)$/.test(address) ? LOCAL : address))];
}

async function leadsTo(pooler: PgBouncer, entry: PooledDatabase, url: string): Promise<boolean> {
  const { hosts, database } = parseConnectionString(url);
  if (database !== entry.database) return false;
  const known = new Set<string>();
  for (const { name, address, port } of hosts)
    if (port === entry.port) for (const one of [name.toLowerCase(), ...(await addressesOf(address))]) known.add(one);
  for (const host of entry.host?.split(",").map((one) => one.trim()) ?? [null]) {
    const addresses = await addressesOf(host);
    // What is local to PgBouncer is on its machine, which need not be ours.
    const meant = addresses.includes(LOCAL) ? await addressesOf(pooler.host.address) : addresses;
    if (!meant.some((one) => known.has(one))) return false;
  }
  return true;
}

export async function targetOf(pooler: PgBouncer, entry: PooledDatabase, definition: Definition): Promise<Target> {
  const isUpstream = await leadsTo(pooler, entry, definition.primary_url ?? definition.upstream_url);
  const isDestination = await leadsTo(pooler, entry, definition.destination_url);
  if (isUpstream === isDestination) return "elsewhere";
  return isUpstream ? "upstream" : "destination";
}
