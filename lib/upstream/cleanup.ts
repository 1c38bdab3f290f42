import { setTimeout as sleep } from "node:timers/promises";
import { guardApplicationName, upstreamObjectNames, workerApplicationName } from "../domain/names";
import { messageOf } from "../domain/problem";
import type { Definition } from "../domain/source/definition";
import { Connection } from "../postgres/connection";
import { endSessionsOf } from "../postgres/sessions";
import { SQLSTATE, sqlStateOf } from "../postgres/sqlstate";
import { readPosition } from "./position";
import { dropOwnPublications } from "./publishing/publications";
import { applyPublishing, readOwnIdentitiesOf, readPublishingPlans } from "./publishing/publishing";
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

const PUT_BACK_ROUNDS_MAX = 4;
const PUT_BACK_PAUSE_MS = 750;
const IN_USE_ATTEMPTS_MAX = 10;
const IN_USE_PAUSE_MS = 200;
const SETTINGS = { default_transaction_read_only: "off", lock_timeout: "5s" };

/** What is left is named by one of these, followed by its cause in brackets. */
export function slotLabel(slot: string): string {
  return `slot ${slot}`;
}

export function publicationsLabel(slot: string): string {
  const { insertsPublication, updatesPublication } = upstreamObjectNames(slot);
  return `publications ${insertsPublication} and ${updatesPublication}, with any REPLICA IDENTITY FULL that the comment of the second lists`;
}

/** Gives what is left, with the cause. */
async function remove(
  what: string,
  url: string,
  sessionsInTheWay: string,
  drop: (connection: Connection) => Promise<unknown>,
): Promise<string[]> {
  try {
    await Connection.using(url, { applicationName: "tidemark", settings: SETTINGS }, async (connection) => {
      for (let attempts = 1; ; attempts++)
        try {
          await endSessionsOf(connection, sessionsInTheWay);
          return await drop(connection);
        } catch (error) {
          // A session may hold its slot for a moment after it has left pg_stat_activity.
          if (sqlStateOf(error) !== SQLSTATE.objectInUse || attempts >= IN_USE_ATTEMPTS_MAX) throw error;
          await sleep(IN_USE_PAUSE_MS);
        }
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

/** Gives what is left, with the SQL that puts it back. */
async function putBackIdentities(primary: Connection, slot: string): Promise<string[]> {
  const wish = { slot, keylessTables: "full_identity", isExport: () => false } as const;
  for (let rounds = 1; ; rounds++) {
    const oids = [...(await readOwnIdentitiesOf(primary, slot)).keys()];
    const { failures } = await applyPublishing(primary, wish, oids, true);
    if (failures.size > 0 && rounds < PUT_BACK_ROUNDS_MAX) await sleep(PUT_BACK_PAUSE_MS);
    else
      return (await readPublishingPlans(primary, wish, [...failures.keys()])).plans.flatMap(
        ({ oid, sqlName, identity }) =>
          identity === null
            ? []
            : `REPLICA IDENTITY FULL on ${sqlName}, which ALTER TABLE ${sqlName} REPLICA IDENTITY ${identity} undoes (${messageOf(failures.get(oid))})`,
      );
  }
}

/** A source with the user's publication has its own only for a way back. An upstream that is down shows with the slot. */
async function hasPublication({ upstream_url }: Definition, name: string): Promise<boolean> {
  const count = (upstream: Connection): Promise<number> =>
    upstream.execute("SELECT FROM pg_publication WHERE pubname = $1", [name]);
  return (await Connection.using(upstream_url, { applicationName: "tidemark" }, count).catch(() => 0)) > 0;
}

/** Those of a source's own publications that the role may neither alter nor drop. */
export async function listForeignPublications(connection: Connection, slot: string): Promise<string[]> {
  const { insertsPublication, updatesPublication } = upstreamObjectNames(slot);
  const foreign = await connection.rows<{ name: string }>(
    "SELECT pubname AS name FROM pg_publication WHERE pubname = ANY ($1) AND NOT pg_has_role(pubowner, 'USAGE')",
    [[insertsPublication, updatesPublication]],
  );
  return foreign.map(({ name }) => name);
}

/** The identities go first, since the publications hold the record of them. */
export async function removePublications({ sourceId, slot, definition, force }: UpstreamFootprint): Promise<string[]> {
  const { insertsPublication } = upstreamObjectNames(slot);
  if (definition.publication !== null && !(await hasPublication(definition, insertsPublication))) return [];
  let identitiesLeft: string[] = [];
  const left = await remove(
    publicationsLabel(slot),
    await publisherOf(definition),
    workerApplicationName(sourceId),
    async (connection) => {
      identitiesLeft = await putBackIdentities(connection, slot);
      if (identitiesLeft.length === 0 || force) await dropOwnPublications(connection, slot);
    },
  );
  return [...identitiesLeft, ...left];
}

export function removeSlot({ sourceId, slot, definition }: UpstreamFootprint): Promise<string[]> {
  return remove(slotLabel(slot), definition.upstream_url, workerApplicationName(sourceId), (connection) =>
    dropSlotIfExists(connection, slot),
  );
}

export async function removeGuard({ sourceId, slot, definition }: UpstreamFootprint): Promise<string[]> {
  if (definition.primary_url === null) return [];
  const { guardSlot } = upstreamObjectNames(slot);
  const left = await remove(
    slotLabel(guardSlot),
    definition.primary_url,
    guardApplicationName(sourceId),
    (connection) => dropSlotIfExists(connection, guardSlot),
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
