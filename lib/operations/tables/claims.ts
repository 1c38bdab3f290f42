/** The destination records a table's owner only once a worker gets to it. Until then the store alone knows. */
import { destinationNameOf, rulesOf, type SourceRules } from "../../domain/source/rules";
import { parseSqlName, showName } from "../../domain/sql-text";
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

export function claimedName(rules: SourceRules, sqlName: string): string {
  return showName(destinationNameOf(rules, parseSqlName(sqlName)));
}

export async function readClaimsOfOthers(db: Database, { sourceId, destinationKey }: Claimant): Promise<TableOwners> {
  const owners: TableOwners = new Map();
  for (const other of await readSources(db, { destinationKey }))
    if (other.id !== sourceId)
      for (const { table, arrival } of await readCurrentExports(db, other))
        for (const name of [claimedName(rulesOf(other), table), ...(arrival ? [arrival.destination_table] : [])])
          owners.set(name, other.name);
  return owners;
}

/** To be called in the transaction that announces the tables, so that of two requests at once the later is refused. */
export async function claimTables(
  db: Database,
  claimant: Claimant,
  tables: readonly string[],
  rules: SourceRules,
): Promise<void> {
  await lockClaims(db);
  refuseOnError([
    checkOwners(
      tables.map((table) => claimedName(rules, table)),
      await readClaimsOfOthers(db, claimant),
    ),
  ]);
}
