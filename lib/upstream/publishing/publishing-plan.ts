/**
 * Decides how one table is to stand in a source's own two publications, and with which replica identity. No I/O.
 *
 * Every export is in the publication of inserts and truncates. PostgreSQL refuses updates and deletes of a table that
 * publishes them with no identity, so only a table with one is in the other. A table that has none of its own is given FULL
 * for as long as the source needs that, unless the user chose otherwise or FULL could make a write fail. So is one whose
 * row filter reads a column outside its key, for which PostgreSQL refuses them too.
 */
import { upstreamObjectNames } from "../../domain/names";
import type { Definition } from "../../domain/source/definition";
import type { QualifiedName } from "../../postgres/quote";
import { decideIdentity, type IdentityFacts } from "../../schema/read/identity";
import { obstacleToFull, refusesWrites, safeIdentitySql, type IdentityLimits } from "../../schema/read/identity-limits";
import { identityClause, ownFactsOf, type OwnIdentities } from "../../schema/read/own-identities";

export interface PublishingWish {
  slot: string;
  keylessTables: Definition["keyless_tables"];
  isExport(oid: number): boolean;
}

export type PublicationStep = "ADD" | "DROP" | null;

export interface AppendOnly {
  /** Why it is not given FULL, as a clause. */
  obstacle: string;
  /** The SQL that gives it an identity of its own, where that is safe. */
  fix: string | null;
}

export interface PublishingPlan extends QualifiedName {
  oid: number;
  sqlName: string;
  /** One of the two publications has a row filter for it, which the other must get too. */
  isFiltered: boolean;
  inserts: PublicationStep;
  /** Goes with `identity` where that is set, and holds only then. */
  updates: PublicationStep;
  /** What follows REPLICA IDENTITY, if that is to change. */
  identity: string | null;
  /** The upstream's updates and deletes fail until it has left the publication of those. */
  isUrgent: boolean;
  /** What the source's list of own identities is to say of it while it has FULL. */
  ownIdentity: string | null;
  /** Null if its updates and deletes will be published. */
  appendOnly: AppendOnly | null;
}

function stepTo(isWanted: boolean, isMember: boolean): PublicationStep {
  if (isWanted === isMember) return null;
  return isWanted ? "ADD" : "DROP";
}

export function planPublishing(
  table: IdentityLimits,
  lists: ReadonlyMap<string, OwnIdentities>,
  wish: PublishingWish,
  major: number,
): PublishingPlan {
  const { oid, schema, name, sqlName, facts, publications } = table;
  const { insertsPublication, updatesPublication } = upstreamObjectNames(wish.slot);
  const isIn = (wanted: string): boolean => publications.some((publication) => publication.name === wanted);
  const filter = publications.find(
    (one) => one.hasFilter && [insertsPublication, updatesPublication].includes(one.name),
  );
  const isIdentified = (by: IdentityFacts): boolean => {
    const { identity, keyColumns } = decideIdentity(by, major);
    return (
      identity === "full" ||
      (identity === "key" && (filter?.filterColumns ?? []).every((one) => keyColumns.includes(one)))
    );
  };
  const lentFrom = ownFactsOf(table, lists);
  const own = lentFrom ?? facts;
  const isExport = wish.isExport(oid);

  // A table that has FULL keeps it until that does make writes fail.
  const isFullHarmless = lentFrom !== null && isIdentified(facts) && !refusesWrites(table, major);
  const obstacle =
    wish.keylessTables === "append_only"
      ? 'keyless_tables is "append_only"'
      : isFullHarmless
        ? null
        : obstacleToFull(table);
  const needsFull = isExport && !isIdentified(own) && obstacle === null;

  const others = publications.filter((publication) => publication.name !== updatesPublication);
  const isListed = lentFrom !== null && lists.get(updatesPublication)?.has(oid) === true;
  const isFullNeededByOthers =
    refusesWrites({ facts: own, publications: others }, major) &&
    !refusesWrites({ facts, publications: others }, major);
  const putsBack = isListed && !needsFull && !isFullNeededByOthers;
  const givesFull = needsFull && lentFrom === null;

  const sendsUpdates = needsFull || (isExport && isIdentified(own) && (putsBack || isIdentified(facts)));
  return {
    oid,
    schema,
    name,
    sqlName,
    isFiltered: filter !== undefined,
    inserts: stepTo(isExport, isIn(insertsPublication)),
    updates: stepTo(sendsUpdates, isIn(updatesPublication)),
    identity: givesFull ? "FULL" : putsBack ? identityClause(own) : null,
    isUrgent: isIn(updatesPublication) && !isIdentified(facts),
    ownIdentity: needsFull || isListed ? identityClause(own) : null,
    appendOnly: sendsUpdates ? null : { obstacle: obstacle ?? "it is no export", fix: safeIdentitySql(table, major) },
  };
}

export function hasSteps({ inserts, updates, identity, isUrgent }: PublishingPlan): boolean {
  return isUrgent || [inserts, updates, identity].some((step) => step !== null);
}

/** The source's list once these plans have been taken into it. `oids` are those that were planned, dropped ones too. */
export function nextOwnIdentities(
  list: OwnIdentities,
  oids: readonly number[],
  plans: readonly PublishingPlan[],
): OwnIdentities {
  const next = new Map(list);
  for (const oid of oids) next.delete(oid);
  for (const { oid, ownIdentity } of plans) if (ownIdentity !== null) next.set(oid, ownIdentity);
  return next;
}
