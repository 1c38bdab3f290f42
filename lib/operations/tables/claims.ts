/** The destination records a table's owner only once a worker gets to it. Until then the store alone knows. */
import { lockClaims } from "../../store/locks";
import { readSources } from "../../store/sources/sources";
import type { Database } from "../../store/store";
import { refuseOnError } from "../preflight/check";
import { checkOwners, type TableOwners } from "../preflight/owners";
import { readCurrentExports } from "./current-exports";

export interface Claimant {
  sourceId: string | null;
  destinationKey: string;
}

export async function readClaimsOfOthers(db: Database, { sourceId, destinationKey }: Claimant): Promise<TableOwners> {
  const owners: TableOwners = new Map();
  for (const other of await readSources(db, { destinationKey }))
    if (other.id !== sourceId)
      for (const { table } of await readCurrentExports(db, other)) owners.set(table, other.name);
  return owners;
}

/** To be called in the transaction that announces the tables, so that of two requests at once the later is refused. */
export async function claimTables(db: Database, claimant: Claimant, tables: readonly string[]): Promise<void> {
  await lockClaims(db);
  refuseOnError([checkOwners(tables, await readClaimsOfOthers(db, claimant))]);
}
