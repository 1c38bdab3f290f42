/** What a source's new connection needs, besides leading to the same database. */
import { Refusal } from "../../domain/problem";
import { rulesOf } from "../../domain/source/rules";
import type { PreflightCheck } from "../../domain/views/view";
import { quoteIdentifier } from "../../postgres/quote";
import type { SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { listForeignPublications } from "../../upstream/cleanup";
import { check } from "../preflight/check";
import { checkWritable } from "../preflight/destination-tables";
import { isSameServer, type Addresses } from "../preflight/moved-addresses";
import { reachForAdding } from "../preflight/new-tables";
import { checkSequences } from "../preflight/sequences";
import { checkOwnership } from "../preflight/table-ownership";
import { checkMayPublish, checkReadable } from "../preflight/upstream-tables";
import { readPresentTables } from "../tables/present-tables";
import { listOf } from "../wording";
import type { RequestConnections, Server, Side } from "./connections/request-connections";

/** Comes before all other checks, whose fixes would set the destination up as an upstream. */
export function refuseIfDestination(source: SourceRow, upstream: Server, destinationKey = source.destinationKey): void {
  const { destination } = source.definition;
  const isAtItsAddress =
    isSameServer(upstream.endpoint, destination) && upstream.endpoint.database === destination.database;
  if (isAtItsAddress || upstream.databaseKey === destinationKey)
    throw new Refusal(422, {
      code: "destination_is_upstream",
      message: "That address leads to the source's destination.",
      hint: "Give the address of the database to copy from.",
    });
}

/**
 * The rights on the source's tables that preflight asks of a role. One that stays is not checked: its password must be
 * changeable while a table is held for a right that it has lost.
 */
export async function checkNewRoles(
  store: Store,
  servers: RequestConnections,
  source: SourceRow,
  endpoints: Addresses["endpoints"],
): Promise<PreflightCheck[]> {
  const { definition } = source;
  const isNew = (side: Side): boolean => endpoints[side] !== null && endpoints[side].role !== definition[side]?.role;
  if (source.cutoverStage !== null || !(isNew("upstream") || isNew("primary") || isNew("destination"))) return [];

  const { upstream, publisher, destination, catalog } = await reachForAdding(servers, definition.publication);
  const tables = (await readPresentTables(store, source, catalog)).map(({ table }) => table);
  const rules = rulesOf(source);
  const checks: PreflightCheck[] = [];
  if (publisher && isNew(publisher.side))
    checks.push(
      await checkOwnership(publisher, tables),
      await checkMayPublish(publisher, upstream, tables),
      await checkMayAlterPublications(publisher, source.slot),
    );
  if (isNew("upstream")) checks.push(...(await checkReadable(upstream, tables)));
  if (isNew("destination")) checks.push(...(await checkWritable(store, source.id, destination, tables, rules)).checks);
  const reached = { upstream, destination: isNew("destination") ? destination : null };
  return [...checks, ...(await checkSequences(reached, catalog, tables, { ...definition, rules }))];
}

/** The former role made them, and only an owner can add a table to one or drop it. */
async function checkMayAlterPublications({ connection, side, sqlRole }: Server, slot: string): Promise<PreflightCheck> {
  const foreign = await listForeignPublications(connection, slot);
  return check(
    "publication_privilege",
    `The role ${sqlRole} may alter the source's publications.`,
    foreign.length > 0 && {
      message: `The role ${sqlRole} does not own the source's publications ${listOf(foreign)}.`,
      fix: { on: side, sql: foreign.map((name) => `ALTER PUBLICATION ${quoteIdentifier(name)} OWNER TO ${sqlRole};`) },
    },
  );
}
