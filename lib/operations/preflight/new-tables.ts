import type { TableSummary } from "../../catalog/types";
import type { Definition } from "../../domain/definition";
import type { PreflightCheck } from "../../domain/view";
import type { Store } from "../../store/store";
import type { Server, Servers } from "../support/servers";
import { UpstreamTables } from "../support/upstream-tables";
import { checkWritable } from "./destination-tables";
import { checkExistingRows, checkFit } from "./existing-tables";
import { checkExtensions } from "./extensions";
import { checkPublication } from "./publication";
import { awaitReplay } from "./standby";
import { checkLogged, checkPublishable, checkReadable, checkTableCount } from "./upstream-tables";

export interface NewTables {
  /** Null for a source that does not exist yet. */
  sourceId: string | null;
  /** `tables` is what the request asked for, in canonical names. */
  request: Pick<Definition, "tables" | "publication" | "existing_rows">;
  catalog: UpstreamTables;
  added: readonly TableSummary[];
  /** How many tables the source will have in all. */
  total: number;
}

/** Without the publisher or the destination, the checks that need it are left out. */
export interface ReachedServers {
  upstream: Server;
  publisher: Server | null;
  destination: Server | null;
}

/** Every check of tables that are about to become exports. */
export async function checkNewTables(
  store: Store,
  { upstream, publisher, destination }: ReachedServers,
  { sourceId, request, catalog, added, total }: NewTables,
): Promise<PreflightCheck[]> {
  const checks = [checkLogged(upstream, catalog, request.tables)];
  if (request.publication !== null)
    checks.push(...checkPublication(upstream, request.publication, catalog, request.tables));
  else if (publisher) checks.push(...(await checkPublishable(publisher, added)));
  // Where a check above says why no table is left, a warning that none is would only distract.
  if (total > 0 || checks.every(({ level }) => level === "ok")) checks.push(checkTableCount(total));
  checks.push(...(await checkReadable(upstream, added)));
  if (!destination) return checks;

  const { checks: writing, usable, missing } = await checkWritable(store, sourceId, destination, added);
  return [
    ...checks,
    ...writing,
    await checkFit(upstream, usable, catalog.publication),
    await checkExistingRows(destination, usable, request.existing_rows),
    await checkExtensions(upstream, destination, missing),
  ];
}

/** Connects to all that adding tables to an existing source involves, and reads the upstream's tables. */
export async function reachForAdding(
  servers: Servers,
  publication: string | null,
): Promise<ReachedServers & { destination: Server; catalog: UpstreamTables }> {
  const [upstream, destination] = await Promise.all([servers.open("upstream"), servers.open("destination")]);
  const publisher = publication === null ? await servers.publisher() : null;
  if (publisher && upstream.isStandby) await awaitReplay(upstream, publisher);
  return { upstream, publisher, destination, catalog: await UpstreamTables.read(upstream.connection, publication) };
}
