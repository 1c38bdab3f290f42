/** A source may be given new addresses or credentials, but never other databases: its offsets mean nothing there. */
import { listOwnedTables } from "../../destination/progress/ownership";
import type { Definition } from "../../domain/source/definition";
import type { Endpoint } from "../../domain/views/endpoint";
import type { DefinitionView, PreflightCheck } from "../../domain/views/view";
import type { ConnectionUrls, SourceRow } from "../../store/sources/sources";
import type { Server, RequestConnections } from "../sources/connections/request-connections";
import { check, refuseOnError } from "./check";
import { checkDestinationAccess } from "./destination-server";
import { checkPrimaryAddress, checkStandbyDefinition } from "./standby";
import { probeReplication } from "./upstream-server";

export interface Addresses {
  endpoints: Pick<DefinitionView, "upstream" | "destination" | "primary">;
  destinationKey: string;
}

/** Connects only to the servers that the `changed` fields concern, and refuses unless they are the source's own. */
export async function verifyAddresses(
  servers: RequestConnections,
  source: SourceRow,
  definition: Definition,
  changed: readonly (keyof ConnectionUrls)[],
): Promise<Addresses> {
  const { upstream, destination, primary } = source.definition;
  const addresses = { endpoints: { upstream, destination, primary }, destinationKey: source.destinationKey };

  if (changed.includes("upstream_url") || changed.includes("primary_url")) {
    const server = await servers.open("upstream");
    const newPrimary = servers.hasPrimary && changed.includes("primary_url") ? await servers.open("primary") : null;
    const { identity, check: replication } = await probeReplication(server, definition.upstream_url);
    refuseOnError([
      replication,
      ...(identity ? [await checkSameUpstream(source, server, identity.systemIdentifier)] : []),
      ...(identity && newPrimary ? [await checkPrimaryAddress(server, identity, newPrimary)] : []),
      ...(server.isStandby ? [checkStandbyDefinition(definition)] : []),
    ]);
    addresses.endpoints.upstream = server.endpoint;
    if (changed.includes("primary_url")) addresses.endpoints.primary = newPrimary?.endpoint ?? null;
  }

  if (changed.includes("destination_url")) {
    const server = await servers.open("destination");
    refuseOnError(await checkDestinationAccess(server));
    refuseOnError([await checkSameDestination(source, server)]);
    addresses.endpoints.destination = server.endpoint;
    addresses.destinationKey = server.databaseKey;
  }
  return addresses;
}

export function isSameServer(a: Endpoint | null, b: Endpoint | null): boolean {
  return a?.host === b?.host && a?.port === b?.port;
}

function isSamePlace(a: Endpoint, b: Endpoint): boolean {
  return isSameServer(a, b) && a.database === b.database;
}

async function checkSameUpstream(
  source: SourceRow,
  upstream: Server,
  systemIdentifier: string,
): Promise<PreflightCheck> {
  const recorded = source.upstreamIdentity;
  const sameCluster = !recorded || recorded.systemIdentifier === systemIdentifier;
  const hasSlot = await upstream.connection.execute(
    "SELECT FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()",
    [source.slot],
  );
  const sameRole = !recorded || recorded.isPhysicalReplica === upstream.isStandby;
  const needsNoSlot = source.progress === null && upstream.endpoint.database === source.definition.upstream.database;
  const same = isSamePlace(upstream.endpoint, source.definition.upstream) || (sameRole && (hasSlot > 0 || needsNoSlot));
  return check(
    "different_upstream",
    "The new address leads to the same upstream.",
    !(sameCluster && same) && {
      message: `The new address does not lead to the database that has the source's slot ${source.slot}.`,
      fix: "Give another address of the same server and database. To move to another server, recover the source with its address.",
    },
  );
}

async function checkSameDestination(source: SourceRow, destination: Server): Promise<PreflightCheck> {
  const same =
    destination.databaseKey === source.destinationKey ||
    isSamePlace(destination.endpoint, source.definition.destination) ||
    (await listOwnedTables(destination.connection)).some(({ sourceId }) => sourceId === source.id);
  return check(
    "different_destination",
    "The new address leads to the same destination.",
    !same && {
      message: "The new address does not lead to the database that holds the source's tables and progress.",
      fix: "Give another address of the same database, or create a new source.",
    },
  );
}
