/** Brings tables to their publishing plans. One run at a time for each source. */
import { isDeepStrictEqual } from "node:util";
import { chunksOf } from "../../domain/chunks";
import { upstreamObjectNames } from "../../domain/names";
import { TransientError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import { databaseErrorOf, SQLSTATE, sqlStateOf } from "../../postgres/sqlstate";
import { readIdentityLimits, refusesWrites, type IdentityLimits } from "../../schema/read/identity-limits";
import { readOwnIdentities, writeOwnIdentities, type OwnIdentities } from "../../schema/read/own-identities";
import { alterPublication, TABLES_PER_TRANSACTION } from "./publications";
import { nextOwnIdentities, planPublishing, type PublishingPlan, type PublishingWish } from "./publishing-plan";
import { addFiltered, listFiltered, readFilterAmong } from "./row-filters";

/** Changing an identity takes the strongest lock, and the table's readers and writers queue behind the wait for it. */
const IDENTITY_LOCK_MS = { patient: 250, hasty: 1 };
const PATIENT_TABLES_MAX = 4;

/** By table OID: the row filter that it is to get, or null if it is to lose one. */
export type NewFilters = ReadonlyMap<number, string | null>;

export interface PublishingPlans {
  plans: PublishingPlan[];
  /** The source's list of own identities, as it is stored and as the plans would have it. */
  list: OwnIdentities;
  nextList: OwnIdentities;
}

export async function readOwnIdentitiesOf(connection: Connection, slot: string): Promise<OwnIdentities> {
  return (await readOwnIdentities(connection)).get(upstreamObjectNames(slot).updatesPublication) ?? new Map();
}

export async function readPublishingPlans(
  connection: Connection,
  wish: PublishingWish,
  oids: readonly number[],
): Promise<PublishingPlans> {
  const lists = await readOwnIdentities(connection);
  const tables = oids.length > 0 ? await readIdentityLimits(connection, oids) : [];
  const plans = tables.map((table) => planPublishing(table, lists, wish, connection.major));
  const list = lists.get(upstreamObjectNames(wish.slot).updatesPublication) ?? new Map<number, string>();
  return { plans, list, nextList: nextOwnIdentities(list, oids, plans) };
}

/** Changes nothing. LOCK TABLE would need a privilege that the owner of an audit table may have given up. */
async function lockExclusively(primary: Connection, table: QualifiedName): Promise<void> {
  await primary.execute(`ALTER TABLE ONLY ${quoteName(table)} SET WITHOUT OIDS`);
}

class PublishingRun {
  readonly failures = new Map<number, Error>();
  altered: PublishingPlan[] = [];
  private readonly names: ReturnType<typeof upstreamObjectNames>;

  constructor(
    private readonly primary: Connection,
    private readonly wish: PublishingWish,
  ) {
    this.names = upstreamObjectNames(wish.slot);
  }

  async run(all: readonly number[], isPatient: boolean, filters: NewFilters): Promise<void> {
    const { primary, wish, names } = this;
    for (const table of filters.size > 0 ? await readIdentityLimits(primary, [...filters.keys()]) : [])
      await this.note(
        table,
        () => this.setFilter(table, filters.get(table.oid) ?? null),
        IDENTITY_LOCK_MS[isPatient ? "patient" : "hasty"],
      );
    const oids = all.filter((oid) => !this.failures.has(oid));
    const { plans, list, nextList } = await readPublishingPlans(primary, wish, oids);
    const urgent = plans.filter(({ isUrgent }) => isUrgent);
    await this.inGroups(urgent, (group) => alterPublication(primary, names.updatesPublication, "DROP", group));
    await this.storeList(list, nextList);

    const altering = plans.filter(({ oid, identity }) => identity !== null && !this.failures.has(oid));
    await this.inGroups(
      plans.filter(
        ({ inserts, updates, identity, isUrgent }) => identity === null && !isUrgent && (inserts ?? updates),
      ),
      (group) => this.changeMembership(group),
    );
    await this.alterIdentities(altering, isPatient);
    this.altered = altering.filter(({ oid }) => !this.failures.has(oid));

    // Only a table that has FULL now stays listed, so that a FULL which the user sets later is not taken for ours.
    const lacksFull = ({ oid, identity }: PublishingPlan): boolean => (identity === "FULL") === this.failures.has(oid);
    const finalList = new Map(nextList);
    for (const { oid } of altering.filter(lacksFull)) finalList.delete(oid);
    await this.storeList(nextList, finalList);
  }

  /** It leaves the publication of updates, and its plan then says whether it may come back. */
  private async setFilter(table: IdentityLimits, where: string | null): Promise<void> {
    const { primary, names } = this;
    const own = table.publications.filter(({ name }) =>
      [names.insertsPublication, names.updatesPublication].includes(name),
    );
    // What an open transaction has already written would be sent under the former filter.
    if (own.length > 0) await lockExclusively(primary, table);
    for (const { name } of own) await alterPublication(primary, name, "DROP", [table]);
    if (where !== null) await addFiltered(primary, names.insertsPublication, table, where);
  }

  private async storeList(stored: OwnIdentities, next: OwnIdentities): Promise<void> {
    if (!isDeepStrictEqual(stored, next)) await writeOwnIdentities(this.primary, this.names.updatesPublication, next);
  }

  private async changeMembership(plans: readonly PublishingPlan[]): Promise<void> {
    const { primary, names } = this;
    const both = [names.insertsPublication, names.updatesPublication];
    for (const side of ["inserts", "updates"] as const) {
      const publication = names[`${side}Publication`];
      const joining = plans.filter((plan) => plan[side] === "ADD");
      await alterPublication(
        primary,
        publication,
        "ADD",
        joining.filter(({ isFiltered }) => !isFiltered),
      );
      for (const plan of joining.filter(({ isFiltered }) => isFiltered))
        await addFiltered(primary, publication, plan, await readFilterAmong(primary, both, plan.oid));
      await alterPublication(
        primary,
        publication,
        "DROP",
        plans.filter((plan) => plan[side] === "DROP"),
      );
    }
  }

  /** One table in each transaction, so that none stays locked while another's lock is awaited. */
  private async alterIdentities(plans: readonly PublishingPlan[], isPatient: boolean): Promise<void> {
    const locked: PublishingPlan[] = [];
    for (const plan of plans) {
      await this.note(plan, () => this.alterIdentity(plan), IDENTITY_LOCK_MS.hasty);
      if (sqlStateOf(this.failures.get(plan.oid)) === SQLSTATE.lockNotAvailable) locked.push(plan);
    }
    // In a random order, so that tables which stay locked do not use up every turn.
    for (let turns = isPatient ? PATIENT_TABLES_MAX : 0; turns > 0; turns--)
      for (const plan of locked.splice(Math.floor(Math.random() * locked.length), 1))
        await this.note(plan, () => this.alterIdentity(plan), IDENTITY_LOCK_MS.patient);
  }

  private async alterIdentity(planned: PublishingPlan): Promise<void> {
    const { primary, wish } = this;
    await lockExclusively(primary, planned);
    // The lock may have been a migration's, which leaves another table behind.
    const [plan] = (await readPublishingPlans(primary, wish, [planned.oid])).plans;
    const essence = ({ sqlName, identity, ownIdentity }: PublishingPlan): unknown => [sqlName, identity, ownIdentity];
    if (!plan?.identity || !isDeepStrictEqual(essence(plan), essence(planned)))
      throw new TransientError({
        code: "table_changed",
        message: "The table was altered while its replica identity was being set.",
        hint: "Tidemark tries again by itself.",
      });
    await primary.execute(`ALTER TABLE ONLY ${quoteName(plan)} REPLICA IDENTITY ${plan.identity}`);
    await this.changeMembership([plan]);
  }

  /** A group that fails is tried one by one, so that a table that is locked or not ours keeps no other out. */
  private async inGroups(
    plans: readonly PublishingPlan[],
    work: (group: readonly PublishingPlan[]) => Promise<void>,
  ): Promise<void> {
    for (const group of chunksOf(plans, TABLES_PER_TRANSACTION))
      if (await this.attempt(() => work(group)))
        for (const plan of group) await this.note(plan, () => work([plan]), 20);
  }

  private async note({ oid }: { oid: number }, work: () => Promise<void>, lockMs: number): Promise<void> {
    const failure = await this.attempt(work, `BEGIN; SET LOCAL lock_timeout = ${lockMs}`);
    if (failure) this.failures.set(oid, failure);
    else this.failures.delete(oid);
  }

  /** Gives the error of a transaction that was refused. */
  private async attempt(work: () => Promise<void>, begin?: string): Promise<Error | null> {
    try {
      await this.primary.transaction(work, begin);
      return null;
    } catch (error) {
      if (this.primary.lost.aborted || !(databaseErrorOf(error) ?? error instanceof TransientError)) throw error;
      return error as Error;
    }
  }
}

export interface PublishingOutcome {
  /** By table OID. */
  failures: Map<number, Error>;
  /** Those whose identity was changed. */
  altered: PublishingPlan[];
}

/** Unless `isPatient`, it waits for no lock that would hold up the table's users. */
export async function applyPublishing(
  primary: Connection,
  wish: PublishingWish,
  oids: readonly number[],
  isPatient: boolean,
  filters: NewFilters = new Map(),
): Promise<PublishingOutcome> {
  const run = new PublishingRun(primary, wish);
  await run.run(oids, isPatient, filters);
  return run;
}

/** The urgent step alone, which needs no worker: the tables are refreshed once one finds them published differently. */
export async function unpublishUnidentified(primary: Connection, slot: string): Promise<void> {
  const { updatesPublication } = upstreamObjectNames(slot);
  const keyless = await primary.rows<{ oid: number }>(
    `SELECT c.oid FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid JOIN pg_class c ON c.oid = prrelid
     WHERE pubname = $1 AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
       AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)`,
    [updatesPublication],
  );
  const wish = { slot, keylessTables: "append_only", isExport: () => true } as const;
  const oids = new Set([...keyless.map(({ oid }) => oid), ...(await listFiltered(primary, updatesPublication))]);
  const { plans } = await readPublishingPlans(primary, wish, [...oids]);
  for (const plan of plans.filter(({ isUrgent }) => isUrgent))
    await primary.transaction(() => alterPublication(primary, updatesPublication, "DROP", [plan]), "BEGIN READ WRITE");
}

/** For a source with no worker: takes FULL back where it has come to make another publication refuse a table's writes. */
export async function takeBackHarmfulFull(primary: Connection, slot: string): Promise<void> {
  const listed = [...(await readOwnIdentitiesOf(primary, slot)).keys()];
  if (listed.length === 0) return;
  const harmed = (await readIdentityLimits(primary, listed)).filter((table) => refusesWrites(table, primary.major));
  if (harmed.length === 0) return;
  await primary.execute("SET default_transaction_read_only = off");
  const wish = { slot, keylessTables: "append_only", isExport: () => true } as const;
  await applyPublishing(
    primary,
    wish,
    harmed.map(({ oid }) => oid),
    true,
  );
}
