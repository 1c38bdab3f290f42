/**
 * Makes the reverse source of a cutover. Its slot, publications and progress exist before the pause, since making a slot
 * waits for open transactions. It enters the store with the cutover's end, and until then belongs to this source.
 */
import { randomUUID } from "node:crypto";
import { listFiredEventTriggers, listWayBackObstacles, obstacle } from "../../../../destination/way-back/obstacles";
import { createReverseProgress, saveReverseExports } from "../../../../destination/way-back/progress";
import { someNames } from "../../../../domain/format";
import type { ReverseSeed, WayBackState } from "../../../../domain/jobs/cutover";
import { formatLsn, type Lsn } from "../../../../domain/lsn";
import { workerApplicationName } from "../../../../domain/names";
import { chooseLegName, reverseChoices } from "../../../../domain/source/move";
import { chooseTables } from "../../../../domain/source/selection";
import { chooseSlotName, type TakenNames } from "../../../../domain/source/slot-name";
import type { Baseline } from "../../../../export/record";
import { Connection } from "../../../../postgres/connection";
import type { Pool } from "../../../../postgres/pool";
import { quoteName } from "../../../../postgres/quote";
import { endSessionsOf } from "../../../../postgres/sessions";
import { listTables } from "../../../../schema/read/tables";
import { listOpenTransactions } from "../../../../upstream/blockers";
import { readDecodablePosition } from "../../../../upstream/cutover/late-writes";
import { readDatabaseKey } from "../../../../upstream/cutover/writers";
import { readUpstreamIdentity } from "../../../../upstream/identity";
import { createOwnPublications, publicationNames, readPublished } from "../../../../upstream/publishing/publications";
import { advanceSlot, createStreamSlot, dropSlotIfExists } from "../../../../upstream/slots";
import { changedMeanwhile } from "../../../common/errors";
import type { JobHost } from "../../job-host";
import type { JobSession } from "../../job-session";
import { liveExports } from "../../verify/settle";
import { Blocked, type Checklist } from "../checklist";
import { describeForReverse, publishForReverse } from "./adopt";

const SLOT_WAIT_MS_MAX = 60_000;

export class WayBack {
  private state: WayBackState | null = null;
  /** By the id of this source's export: its baseline when the reverse source's export was made, and that one's id. */
  private adopted: Map<string, { baseline: Baseline | null; id: string }> | null = null;

  constructor(private readonly run: { host: JobHost; list: Checklist; destinations: Pool }) {}

  /** Throws unless there can be one. It changes nothing. */
  async check(session: JobSession, signal: AbortSignal): Promise<string> {
    const { host, list, destinations } = this.run;
    const own = await this.read();
    const records = liveExports(session).map(({ record }) => record);
    const found = await session.connections.primaries.use(signal, (old) =>
      destinations.use(signal, async (destination) => {
        list.notCarried(await listFiredEventTriggers(old));
        return listWayBackObstacles({ definition: session.definition, old, destination, records, own });
      }),
    );
    const add = (message: string): unknown => found.push(obstacle(message));
    if (list.result.not_carried.some(({ code }) => code === "kept_rows"))
      add("The destination keeps rows that the upstream lacks, so the two would differ from the start.");
    if ((await host.ask((link) => link.readOtherSources())).isFull) add("Tidemark has no room for another source.");
    list.notCarried(found);
    if (found[0])
      throw new Blocked({
        code: "no_way_back",
        message: `There can be no way back. ${found[0].message}`,
        hint: "Mend each item of that code and start again, or cut over without reverse.",
      });
    return "Both databases have what it needs.";
  }

  async prepare(session: JobSession, signal: AbortSignal): Promise<string> {
    const state = await this.run.destinations.use(signal, async (destination) => {
      const named = (await this.read()) ?? (await this.name(destination));
      await endSessionsOf(destination, workerApplicationName(named.id));
      await dropSlotIfExists(destination, named.slot);
      await createOwnPublications(destination, named.slot);
      await this.createSlot(named, destination, signal);
      const { oids } = await readPublished(destination, publicationNames(named.slot, { publication: null }), []);
      await session.connections.primaries.use(signal, async (old) => {
        await createReverseProgress(old, named, oids);
        // For the watch on the old database, where the source has the user's publication.
        await createOwnPublications(old, session.worker.assignment.slot);
      });
      return named;
    });
    this.adopted = null;
    await this.adopt(session, signal);
    return `Made the slot ${state.slot} in the destination.`;
  }

  /** Does nothing unless this source's tables have changed since the last call. */
  async adopt(session: JobSession, signal: AbortSignal): Promise<void> {
    const exports = liveExports(session).map(({ record }) => record);
    const isKept = ({ id, baseline }: (typeof exports)[number]): boolean =>
      this.adopted?.get(id)?.baseline === baseline;
    if (this.adopted?.size === exports.length && exports.every(isKept)) return;
    const state = await this.read();
    if (!state) throw new TypeError("the way back has not been prepared");
    const { definition, tableChoices: forward } = session.worker.assignment;
    const keylessTables = definition.publication === null ? definition.keyless_tables : "full_identity";

    await this.run.destinations.use(signal, async (destination) => {
      const tables = (await listTables(destination)).filter(({ partitioned, unlogged }) => !partitioned && !unlogged);
      const byName = new Map(exports.map((one) => [quoteName(one.table), one]));
      const arrived = new Set(tables.filter((table) => byName.has(quoteName(table))));
      if (arrived.size < exports.length) throw changedMeanwhile();
      const tableChoices = reverseChoices(tables, arrived, definition.tables, forward);
      const due = chooseTables(tables, { ...definition, existing_rows: "refuse" }, tableChoices).flatMap((chosen) => {
        const forerunner = byName.get(quoteName(chosen.table));
        return forerunner && !isKept(forerunner) ? { chosen, forerunner } : [];
      });
      const dueTables = due.map(({ chosen }) => chosen.table);
      // The stream stands still meanwhile, or its own writes would keep the tables' locks from us.
      await session.ledger.exclusively(() =>
        publishForReverse(
          destination,
          state.slot,
          keylessTables,
          dueTables,
          new Set([...arrived].map(({ oid }) => oid)),
        ),
      );
      const records = await describeForReverse(
        destination,
        state.slot,
        due.map(({ chosen }) => chosen),
      );
      const live = new Set(exports.filter(isKept).map(({ id }) => id));
      const adopted = new Map([...(this.adopted ?? [])].filter(([id]) => live.has(id)));
      const kept = [...adopted.values()].map(({ id }) => id);
      const destinationKey = await session.connections.primaries.use(signal, async (old) => {
        await saveReverseExports(old, state.id, kept, records);
        return readDatabaseKey(old);
      });
      const seed: ReverseSeed = {
        keylessTables,
        tableChoices,
        tables: [...arrived].map(({ sqlName }) => sqlName),
        identity: state.seed?.identity ?? (await readUpstreamIdentity(definition.destination_url, signal)),
        destinationKey,
        checks: exports
          .flatMap(({ baseline }) => baseline?.definition.withheldChecks ?? [])
          .map(({ kind, holder, name }) => ({ kind, holder, name })),
      };
      await this.store({ ...state, seed });
      for (const [place, { forerunner }] of due.entries())
        adopted.set(forerunner.id, { baseline: forerunner.baseline, id: records[place]?.id ?? "" });
      this.adopted = adopted;
    });
  }

  /** Only before the seal. This source's own writes lie in the slot, and would pile up there. */
  async skipOwnWrites(signal: AbortSignal): Promise<void> {
    const state = await this.read();
    if (state)
      await this.run.destinations.use(signal, async (destination) => {
        await advanceSlot(destination, state.slot, await readDecodablePosition(destination));
      });
  }

  /** After the seal, and before anybody else writes. It is stored with the cutover's next step. */
  async started(position: Lsn): Promise<WayBackState | null> {
    const state = await this.read();
    return state && { ...state, startsAt: state.startsAt ?? formatLsn(position) };
  }

  private async read(): Promise<WayBackState | null> {
    return (this.state ??= (await this.run.host.ask((link) => link.readCutoverState())).wayBack ?? null);
  }

  private async store(wayBack: WayBackState): Promise<WayBackState> {
    await this.run.host.save({ state: { wayBack } });
    return (this.state = wayBack);
  }

  /** Stored before anything is made under these names. */
  private async name(destination: Connection): Promise<WayBackState> {
    const { move, definition } = this.run.host.worker.assignment;
    const { others } = await this.run.host.ask((link) => link.readOtherSources());
    const names = others.map(({ name }) => name);
    const [id, name] = [randomUUID(), chooseLegName(move?.moveName ?? definition.name, (move?.leg ?? 0) + 1, names)];
    const taken = await destination.row<TakenNames>(`
      SELECT ARRAY(SELECT slot_name::text FROM pg_replication_slots) AS slots,
             ARRAY(SELECT pubname::text FROM pg_publication) AS publications`);
    const slot = chooseSlotName(name, id, { ...taken, slots: [...taken.slots, ...others.map(({ slot }) => slot)] });
    return this.store({ id, name, slot, seed: null, startsAt: null });
  }

  private async createSlot({ id, slot }: WayBackState, destination: Connection, signal: AbortSignal): Promise<void> {
    const { destination_url } = this.run.host.worker.assignment.definition;
    const overdue = AbortSignal.timeout(SLOT_WAIT_MS_MAX);
    const options = { applicationName: workerApplicationName(id), replication: true };
    try {
      await Connection.using(destination_url, { ...options, signal: AbortSignal.any([signal, overdue]) }, (walsender) =>
        createStreamSlot(walsender, slot, false),
      );
    } catch (error) {
      if (!overdue.aborted) throw error;
      const holders = (await listOpenTransactions(destination)).map(({ holder }) => holder);
      throw new Blocked({
        code: "waiting_for_transactions",
        message: `The way back's slot cannot be made while these transactions are open on the destination's server: ${someNames(holders)}.`,
        hint: "Commit or end them, then start again.",
      });
    }
  }
}
