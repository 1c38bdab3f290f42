/** How tables are published, and the making and dropping of a source's own two publications. */
import { chunksOf } from "../../domain/chunks";
import { upstreamObjectNames } from "../../domain/names";
import type { Definition } from "../../domain/source/definition";
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";
import { databaseErrorOf } from "../../postgres/sqlstate";
import { readPublication } from "../../schema/read/publication";
import type { Publication, TableShape } from "../../schema/read/types";

/** A transaction holds a lock for each of its tables and indexes, and locks are a limited resource. */
export const TABLES_PER_TRANSACTION = 200;
/** For each publication. Up to here a removal that fails leaves them whole. */
const DROPPED_AT_ONCE_MAX = 500;

/** How one table is published. */
export interface Membership {
  /** Changes whenever changes may have gone unsent, as when the table was taken out and put back. */
  signature: string;
  sendsUpdatesAndDeletes: boolean;
  /** The user's publication leaves out deletes or truncates, and so tells the destination to keep those rows. */
  keepsRows: boolean;
  /** PostgreSQL refuses SET UNLOGGED only for a table that a publication names. */
  mayTurnUnlogged: boolean;
  columns: string[] | null;
}

export interface Published {
  /** By publication, in the order of `publicationNames`; null for one that does not exist. */
  oids: (number | null)[];
  members: Map<number, Membership>;
  /** The tables of each publication, by OID. */
  tables: Set<number>[];
}

export function isSameMembership(recorded: string, now: Membership | undefined): boolean {
  return recorded === now?.signature;
}

export function keepsRows(usersPublication: Publication): boolean {
  return !usersPublication.delete || !usersPublication.truncate;
}

/**
 * Whether the table may have been unlogged, and so unpublished, between two of its shapes. That leaves a new file, as do
 * TRUNCATE, VACUUM FULL and CLUSTER, but those keep the table's TOAST relation. Without one they cannot be told apart.
 */
export function mayHaveBeenUnlogged(from: TableShape, to: TableShape, membership: Membership | undefined): boolean {
  const keptItsToast = Boolean(to.toastOid) && from.toastOid === to.toastOid;
  return membership?.mayTurnUnlogged === true && from.relfilenode !== to.relfilenode && !keptItsToast;
}

export function publicationNames(slot: string, { publication }: Pick<Definition, "publication">): string[] {
  const { insertsPublication, updatesPublication } = upstreamObjectNames(slot);
  return publication === null ? [insertsPublication, updatesPublication] : [publication];
}

/** With `only`, it tells of those tables alone. */
export async function readPublished(
  connection: Connection,
  names: readonly string[],
  only?: readonly number[],
): Promise<Published> {
  const published: Published = { oids: [], members: new Map(), tables: [] };
  for (const [index, name] of names.entries()) {
    const publication = await readPublication(connection, name, { only, withFilters: false });
    published.oids.push(publication?.oid ?? null);
    published.tables.push(new Set(publication?.tables.map(({ oid }) => oid)));
    if (!publication) continue;
    const operations = [publication.insert, publication.update, publication.delete, publication.truncate];
    const sign = (membership: string): string =>
      JSON.stringify([membership, operations.map(Number).join(""), publication.version]);
    for (const { oid, membership, columns, isNamed } of publication.tables) {
      const earlier = published.members.get(oid);
      if (index > 0 && !earlier) continue;
      published.members.set(oid, {
        // An operation may have been left out for a while. Adding or dropping a table leaves the version as it is.
        signature: (earlier?.signature ?? "") + sign(membership),
        sendsUpdatesAndDeletes: publication.update && publication.delete,
        keepsRows: names.length === 1 && keepsRows(publication),
        mayTurnUnlogged: !isNamed,
        columns,
      });
    }
  }
  return published;
}

/** Printing a filter locks its table, so it is read only by a copy that has that lock. */
export async function readRowFilter(
  reader: Connection,
  publication: string | null,
  oid: number,
): Promise<string | null> {
  if (publication === null || !supports(reader.major, "publicationFilters")) return null;
  // Few tables have one, and reading a publication of thousands for each would take longer than their rows.
  if (!(await reader.execute("SELECT FROM pg_publication_rel WHERE prrelid = $1 AND prqual IS NOT NULL", [oid])))
    return null;
  return (await readPublication(reader, publication, { only: [oid] }))?.tables[0]?.rowFilter ?? null;
}

function ownPublications(slot: string): [name: string, operations: string][] {
  const { insertsPublication, updatesPublication } = upstreamObjectNames(slot);
  return [
    [insertsPublication, "insert, truncate"],
    [updatesPublication, "update, delete"],
  ];
}

/** From 18 on, an identity that covers an unpublished generated column makes the upstream's updates fail. */
function optionsSql({ major }: Connection, operations: string): string {
  return `(publish = '${operations}'${supports(major, "publishedGeneratedColumns") ? ", publish_generated_columns = stored" : ""})`;
}

/** They start empty, and before the slot: decoding cannot pass a change that is older than its publication. */
export async function createOwnPublications(primary: Connection, slot: string): Promise<void> {
  for (const [name, operations] of ownPublications(slot)) {
    if (await primary.execute("SELECT FROM pg_publication WHERE pubname = $1", [name])) continue;
    await primary.execute(`CREATE PUBLICATION ${quoteIdentifier(name)} WITH ${optionsSql(primary, operations)}`);
  }
}

/** Sets only what differs, since a new version has every table refreshed. */
export async function restoreOwnOptions(primary: Connection, slot: string): Promise<void> {
  for (const [name, operations] of ownPublications(slot)) {
    const differs = await primary.execute(
      `SELECT FROM pg_publication p WHERE pubname = $1 AND (to_jsonb(p) ->> 'pubgencols' <> 's' OR $2 <> concat_ws(', ',
         CASE WHEN pubinsert THEN 'insert' END, CASE WHEN pubupdate THEN 'update' END,
         CASE WHEN pubdelete THEN 'delete' END, CASE WHEN pubtruncate THEN 'truncate' END))`,
      [name, operations],
    );
    if (differs)
      await primary.execute(`ALTER PUBLICATION ${quoteIdentifier(name)} SET ${optionsSql(primary, operations)}`);
  }
}

export async function alterPublication(
  primary: Connection,
  publication: string,
  action: "ADD" | "DROP",
  tables: readonly QualifiedName[],
): Promise<void> {
  if (tables.length === 0) return;
  const list = tables.map((table) => `ONLY ${quoteName(table)}`).join(", ");
  await primary.execute(`ALTER PUBLICATION ${quoteIdentifier(publication)} ${action} TABLE ${list}`);
}

/**
 * Dropping a publication takes a lock for each of its tables, so a large one is first emptied in parts. That in turn locks
 * the tables themselves, and a part that cannot have its locks at once is left to the drop.
 */
export async function dropOwnPublications(primary: Connection, slot: string): Promise<void> {
  const names = ownPublications(slot).map(([name]) => name);
  for (const name of names) {
    const surplus = await primary.rows<QualifiedName>(
      `SELECT nspname AS schema, relname AS name FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
       JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace WHERE pubname = $1 OFFSET $2`,
      [name, DROPPED_AT_ONCE_MAX],
    );
    for (const some of chunksOf(surplus, TABLES_PER_TRANSACTION))
      await primary
        .transaction(() => alterPublication(primary, name, "DROP", some), "BEGIN; SET LOCAL lock_timeout = '100ms'")
        .catch((error: unknown) => {
          if (!databaseErrorOf(error)) throw error;
        });
  }
  await primary.execute(`DROP PUBLICATION IF EXISTS ${names.map(quoteIdentifier).join(", ")}`);
}
