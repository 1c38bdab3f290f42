import type { Definition } from "../domain/definition";
import { upstreamObjectNames, workerApplicationName } from "../domain/names";
import { messageOf } from "../domain/problem";
import { Connection } from "../postgres/connection";
import { quoteIdentifier } from "../postgres/quote";
import { endSessionsOf } from "../postgres/sessions";
import { dropSlotIfExists } from "./slots";

export interface UpstreamFootprint {
  sourceId: string;
  slot: string;
  definition: Definition;
  /** Drop the slot even if the publications stay. Without it the source can go on after a failed removal. */
  force?: boolean;
}

const SETTINGS = { default_transaction_read_only: "off", lock_timeout: "5s" };

/** Drops what a source made in the upstream, the slot last, and names what it could not. Temporary slots end with their sessions. */
export async function removeFromUpstream({
  sourceId,
  slot,
  definition,
  force = false,
}: UpstreamFootprint): Promise<{ left: string[] }> {
  const names = upstreamObjectNames(slot);
  const primaryUrl = definition.primary_url ?? definition.upstream_url;
  const left: string[] = [];
  const remove = async (
    what: string,
    url: string,
    drop: (connection: Connection) => Promise<unknown>,
  ): Promise<void> => {
    try {
      await Connection.using(url, { applicationName: "tidemark", settings: SETTINGS }, async (connection) => {
        await endSessionsOf(connection, workerApplicationName(sourceId));
        await drop(connection);
      });
    } catch (error) {
      left.push(`${what} (${messageOf(error)})`);
    }
  };

  if (definition.publication === null) {
    const publications = [names.insertsPublication, names.updatesPublication];
    await remove(`publications ${publications.join(" and ")}`, primaryUrl, (connection) =>
      connection.execute(`DROP PUBLICATION IF EXISTS ${publications.map(quoteIdentifier).join(", ")}`),
    );
  }
  if (left.length > 0 && !force) return { left };
  await remove(`slot ${slot}`, definition.upstream_url, (connection) => dropSlotIfExists(connection, slot));
  if (definition.primary_url !== null)
    await remove(`slot ${names.guardSlot}`, primaryUrl, (connection) => dropSlotIfExists(connection, names.guardSlot));
  return { left };
}
