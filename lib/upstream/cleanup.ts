import type { Definition } from "../domain/definition";
import { guardApplicationName, upstreamObjectNames, workerApplicationName } from "../domain/names";
import { messageOf } from "../domain/problem";
import { Connection } from "../postgres/connection";
import { endSessionsOf } from "../postgres/sessions";
import { readPosition } from "./position";
import { dropOwnPublications } from "./publications";
import { dropSlotIfExists } from "./slots";

export interface UpstreamFootprint {
  sourceId: string;
  slot: string;
  definition: Definition;
  /**
   * Drop the slot even if the publications stay. Without it the source can go on after a failed removal, by refreshing
   * any tables that were unpublished.
   */
  force?: boolean;
}

const SETTINGS = { default_transaction_read_only: "off", lock_timeout: "5s" };

/** Gives what is left, with the cause. */
async function remove(
  what: string,
  url: string,
  sessionsInTheWay: string,
  drop: (connection: Connection) => Promise<unknown>,
): Promise<string[]> {
  try {
    await Connection.using(url, { applicationName: "tidemark", settings: SETTINGS }, async (connection) => {
      await endSessionsOf(connection, sessionsInTheWay);
      await drop(connection);
    });
    return [];
  } catch (error) {
    return [`${what} (${messageOf(error)})`];
  }
}

/** A standby that has been promoted holds the publications itself. */
async function publisherOf({ upstream_url, primary_url }: Definition): Promise<string> {
  if (primary_url === null) return upstream_url;
  const upstream = await Connection.using(upstream_url, { applicationName: "tidemark" }, readPosition).catch(
    () => null,
  );
  return upstream?.isStandby === false ? upstream_url : primary_url;
}

export async function removePublications({ sourceId, slot, definition }: UpstreamFootprint): Promise<string[]> {
  if (definition.publication !== null) return [];
  const { insertsPublication, updatesPublication } = upstreamObjectNames(slot);
  const publications = [insertsPublication, updatesPublication];
  return remove(
    `publications ${publications.join(" and ")}`,
    await publisherOf(definition),
    workerApplicationName(sourceId),
    (connection) => dropOwnPublications(connection, slot),
  );
}

export function removeSlot({ sourceId, slot, definition }: UpstreamFootprint): Promise<string[]> {
  return remove(`slot ${slot}`, definition.upstream_url, workerApplicationName(sourceId), (connection) =>
    dropSlotIfExists(connection, slot),
  );
}

export async function removeGuard({ sourceId, slot, definition }: UpstreamFootprint): Promise<string[]> {
  if (definition.primary_url === null) return [];
  const { guardSlot } = upstreamObjectNames(slot);
  const left = await remove(`slot ${guardSlot}`, definition.primary_url, guardApplicationName(sourceId), (connection) =>
    dropSlotIfExists(connection, guardSlot),
  );
  // Any other guard has ended with its connection.
  return definition.horizon_guard === "persistent" ? left : [];
}

/** Drops what a source made in the upstream, the slots last, and names what it could not. Temporary slots end with their sessions. */
export async function removeFromUpstream(footprint: UpstreamFootprint): Promise<{ left: string[] }> {
  const left = await removePublications(footprint);
  if (left.length > 0 && !footprint.force) return { left };
  return { left: [...left, ...(await removeSlot(footprint)), ...(await removeGuard(footprint))] };
}
