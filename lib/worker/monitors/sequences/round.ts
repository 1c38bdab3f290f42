/** One poll: reads the upstream's sequences, and writes to the destination those that differ from their records. */
import { isDeepStrictEqual } from "node:util";
import { createSchemasStatements } from "../../../destination/names/create-schemas";
import {
  areSequencesReleased,
  beginSequencesStatements,
  findUnusedSequences,
  forgetReleaseStatement,
  forgetSequenceStatements,
  placeSequenceStatement,
  readSequenceRecords,
  type SequenceReading,
  type SequenceRecord,
} from "../../../destination/sequences";
import { messageOf } from "../../../domain/problem";
import { rulesOf } from "../../../domain/source/rules";
import type { Connection } from "../../../postgres/connection";
import { xidNameSql } from "../../../postgres/features";
import { runPipeline, type Statement } from "../../../postgres/pipeline";
import { quoteName } from "../../../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../../../postgres/sqlstate";
import { readNaming } from "../../../rules/naming";
import { LOCK_PREREQUISITES_SQL } from "../../../schema/ddl/advisory-lock";
import { underGrantPolicy } from "../../../schema/ddl/default-grants";
import { temporaryName, renameSql } from "../../../schema/ddl/renames";
import type { TableDefinition } from "../../../schema/read/definition-types";
import { listSequences, readSequencesVersion, type Sequence } from "../../../schema/read/sequences";
import { readSequencePositions, readServerRun, type Look } from "../../../upstream/sequences";
import type { Troubles } from "../../common/sequence-troubles";
import { derivedFromRecords } from "../../ledger/ledger";
import type { SourceScope } from "../../ledger/scope";
import type { UpstreamProbe } from "../probe";
import { batchesOf, inBatches } from "./batches";
import { ownersAmong, pairSequences, wasMovedBack, type Pairing } from "./plan";

/** Catches what the cheap test for a change misses, such as a new grant or a sequence dropped in the destination. */
const PAIRING_REST_MS_MIN = 10_000;
const PAIRING_REST_TO_WORK_RATIO = 50;
/** While thousands of tables are copied, each round finds new ones. A round that is awaited pairs them at once. */
const NEW_TABLES_REST_TO_WORK_RATIO = 20;
/** Of sequences that have given no value, a round reads only so many batches whole. The others take turns. */
const THOROUGH_BATCHES_MAX = 4;

const copiedDefinitions = derivedFromRecords((exports) =>
  exports.flatMap(({ record }) => (record.state.name === "dropped" ? [] : (record.baseline?.destination ?? []))),
);

export interface SequenceContext extends SourceScope {
  readonly probe: UpstreamProbe;
}

/** What need not be read again on a connection while the upstream's transactions and WAL stand still. */
interface Standstill {
  upstream: Connection;
  stamp: string;
  version?: string;
  run?: SequenceReading["run"];
  /** The destination's snapshot at the last pairing. */
  pairedUnder?: string;
}

export class SequenceRounds {
  troubles: Troubles = new Map();
  isReleased = false;
  private count = 0;
  private standstill: Standstill | null = null;
  private records = new Map<number, SequenceRecord>();
  private pairings: Pairing[] = [];
  private paired: { basis: string; definitions: readonly TableDefinition[]; atMs: number; tookMs: number } | null =
    null;
  /** Their names, options and locks agree, so only their positions need comparing. */
  private readonly inStep = new WeakSet<Pairing>();
  /** Destination sequences whose upstream one was dropped. A successor of the same name starts afresh. */
  private readonly orphans = new Set<number>();

  constructor(private readonly session: SequenceContext) {}

  /** A round that `isAwaited` reads every position whole. */
  async run(upstream: Connection, writer: Connection, isAwaited: boolean): Promise<void> {
    const troubles: Troubles = new Map();
    // Positions are always read, since most calls of nextval write no WAL.
    const still: Standstill = isAwaited ? { upstream, stamp: "" } : await this.probe(upstream);
    this.standstill = still;
    await this.pair(still, writer, isAwaited, troubles);
    // Sequences that trade names first give up their old ones.
    if (await this.clearNames(writer, troubles)) await this.pair({ upstream, stamp: "" }, writer, isAwaited, troubles);
    const run = this.pairings.length > 0 ? (still.run ??= await this.readRun(upstream)) : null;
    const batches = batchesOf(this.pairings.filter(({ sequence }) => sequence.hasPosition));
    const turns = isAwaited ? 1 : Math.ceil(batches.length / THOROUGH_BATCHES_MAX);
    this.count++;
    // An advance need not wait until all the other sequences have been read.
    for (const [place, batch] of batches.entries()) {
      const isThorough = (place + this.count) % turns === 0;
      await this.write(writer, await this.read(upstream, batch, { run, isThorough }, troubles), troubles);
    }
    await this.write(writer, await this.readUnlogged(troubles), troubles);
    // A lock says nothing against the pairing. Any other error may.
    if ([...troubles.values()].some(({ error }) => error && sqlStateOf(error) !== SQLSTATE.lockNotAvailable))
      this.paired = null;
    this.troubles = troubles;
  }

  private async probe(upstream: Connection): Promise<Standstill> {
    const { transactions, position } = await this.session.probe.read();
    const stamp = [transactions, position].join();
    const { standstill } = this;
    return standstill?.upstream === upstream && standstill.stamp === stamp ? standstill : { upstream, stamp };
  }

  private get locks(): boolean {
    return this.session.definition.sequences === "locked" && !this.isReleased;
  }

  private isPairingDue(basis: string, definitions: readonly TableDefinition[], isAwaited: boolean): boolean {
    const { paired } = this;
    if (paired?.basis !== basis) return true;
    const restedMs = performance.now() - paired.atMs;
    if (restedMs >= Math.max(PAIRING_REST_MS_MIN, paired.tookMs * PAIRING_REST_TO_WORK_RATIO)) return true;
    const hasSameTables =
      definitions.length === paired.definitions.length &&
      definitions.every((one, at) => one === paired.definitions[at]);
    if (hasSameTables) return false;
    const hasMore = definitions.length > paired.definitions.length;
    return isAwaited || !hasMore || restedMs >= paired.tookMs * NEW_TABLES_REST_TO_WORK_RATIO;
  }

  private async pair(still: Standstill, writer: Connection, isAwaited: boolean, troubles: Troubles): Promise<void> {
    const { upstream } = still;
    const { ledger, definition } = this.session;
    const { sequences: mode, tables: selection, exclude } = definition;
    const rules = rulesOf(this.session.worker.assignment);
    const definitions = copiedDefinitions(ledger);
    still.version ??= await readSequencesVersion(upstream);
    const basis = JSON.stringify([mode, selection, exclude, rules.schemas, still.version]);
    if (!this.isPairingDue(basis, definitions, isAwaited)) return;

    // A reset of the statistics changes it too, and writes no WAL.
    still.run = null;
    const { snapshot } = await writer.row<{ snapshot: string }>(
      `SELECT ${xidNameSql(writer.major, "pg_current_snapshot")}()::text AS snapshot`,
    );
    // No transaction has ended on either side, so the catalogs would tell the same.
    if (still.pairedUnder === snapshot && this.paired?.basis === basis && this.paired.definitions === definitions) {
      this.paired.atMs = performance.now();
      return;
    }
    still.pairedUnder = snapshot;

    const startedAtMs = performance.now();
    const { sourceId } = ledger.fence;
    this.isReleased = await areSequencesReleased(writer, sourceId);
    if (this.isReleased && mode !== "locked") {
      await this.commit(writer, [forgetReleaseStatement(ledger.fence)]);
      this.isReleased = false;
    }
    this.records = new Map((await readSequenceRecords(writer, sourceId)).map((one) => [one.upstreamOid, one]));
    const sequences = await listSequences(upstream);
    const catalogs = {
      upstream: sequences,
      exclude,
      naming: await readNaming(upstream, rules),
      destination: await listSequences(writer),
      destinationTables: await readOwnerOids(writer, definitions, sequences),
    };
    this.pairings = mode === "off" ? [] : pairSequences({ ...catalogs, records: this.records, selection, definitions });
    this.paired = { basis, definitions, atMs: performance.now(), tookMs: performance.now() - startedAtMs };
    await this.forgetUnpaired(writer, catalogs, troubles);
  }

  /** Releases the sequences that are no longer followed. One that was dropped upstream goes too, if nothing uses it. */
  private async forgetUnpaired(
    writer: Connection,
    catalogs: Record<"upstream" | "destination", Sequence[]>,
    troubles: Troubles,
  ): Promise<void> {
    const targets = new Map(this.pairings.map(({ sequence, target }) => [sequence.oid, target?.oid]));
    const stale = [...this.records.values()].filter(({ upstreamOid, target }) => targets.get(upstreamOid) !== target);
    if (stale.length === 0) return;
    const existing = new Set(catalogs.upstream.map(({ oid }) => oid));
    const dropped = stale.filter(({ upstreamOid }) => !existing.has(upstreamOid)).map(({ target }) => target);
    for (const oid of dropped) this.orphans.add(oid);
    const unused = await findUnusedSequences(writer, this.session.definition.sequences === "off" ? [] : dropped);
    for (const oid of targets.values()) unused.delete(oid ?? 0);
    const doomed = new Map(catalogs.destination.filter((s) => unused.has(s.oid) && !s.owner).map((s) => [s.oid, s]));

    const failures = await inBatches(
      stale,
      ({ upstreamOid }) => this.troubles.has(upstreamOid),
      async (batch) => {
        const statements = batch.flatMap(({ upstreamOid, target }) => {
          const sequence = doomed.get(target);
          const drop = sequence ? [{ sql: `DROP SEQUENCE ${quoteName(sequence)}` }] : [];
          return [...forgetSequenceStatements(this.session.ledger.fence, upstreamOid), ...drop];
        });
        await this.commit(writer, statements);
        for (const { upstreamOid } of batch) this.records.delete(upstreamOid);
      },
    );
    for (const [{ upstreamOid, reading }, error] of failures)
      troubles.set(upstreamOid, { name: quoteName(reading), cause: `destination: ${messageOf(error)}`, error });
  }

  private async clearNames(writer: Connection, troubles: Troubles): Promise<boolean> {
    const blocked = this.pairings.filter(({ inTheWay }) => inTheWay);
    const failures = await this.inBatches(blocked, (batch) => {
      const ddl = batch.flatMap(({ inTheWay }) =>
        inTheWay ? renameSql("SEQUENCE", inTheWay, { ...inTheWay, name: temporaryName("sequence", inTheWay.oid) }) : [],
      );
      this.paired = null;
      return this.commit(
        writer,
        ddl.map((sql) => ({ sql })),
      );
    });
    note(troubles, "destination", failures);
    return blocked.length > 0;
  }

  private async readRun(upstream: Connection): Promise<SequenceReading["run"]> {
    const streamed = this.session.ledger.position;
    const server = await readServerRun(upstream);
    return server.position >= streamed ? server.run : null;
  }

  /** A standby has no position for them, so those that the destination has are read on its primary. */
  private async readUnlogged(troubles: Troubles): Promise<Map<Pairing, SequenceReading>> {
    const { definition, connections, signal } = this.session;
    const unlogged = this.pairings.filter(({ sequence, target }) => !sequence.hasPosition && target);
    const readings = new Map<Pairing, SequenceReading>();
    if (definition.primary_url === null) {
      for (const { sequence } of unlogged)
        troubles.set(sequence.oid, { name: sequence.sqlName, cause: "unlogged, and the source has no primary_url" });
    } else if (unlogged.length > 0) {
      // A primary that is down must not stop a source that reads from its standby.
      return connections.primaries
        .use(signal, (primary) => this.read(primary, unlogged, { run: null, isThorough: true }, troubles))
        .catch((error: unknown) => {
          signal.throwIfAborted();
          note(troubles, "primary", new Map(unlogged.map((pairing) => [pairing, error])));
          return readings;
        });
    }
    return readings;
  }

  /** Leaves out those that are known to be in step. */
  private async read(
    upstream: Connection,
    pairings: readonly Pairing[],
    { run, isThorough }: { run: SequenceReading["run"]; isThorough: boolean },
    troubles: Troubles,
  ): Promise<Map<Pairing, SequenceReading>> {
    const readings = new Map<Pairing, SequenceReading>();
    const unsettled = new Set(pairings.filter((one) => !this.inStep.has(one)).map(({ sequence }) => sequence.oid));
    const lookFor = ({ oid }: Sequence): Look => {
      if (this.records.get(oid)?.reading.isCalled !== false) return "both";
      return isThorough || unsettled.has(oid) ? "whole" : "glance";
    };
    const readable = pairings.filter(({ sequence: { oid, sqlName, access } }) => {
      if (access === "none") troubles.set(oid, { name: sqlName, cause: "upstream: the role lacks SELECT on it" });
      return access !== "none" && !troubles.has(oid);
    });
    const failures = await this.inBatches(readable, async (batch) => {
      const positions = await readSequencePositions(
        upstream,
        batch.map(({ sequence }) => sequence),
        lookFor,
      );
      for (const pairing of batch) {
        const { oid, options, file, access } = pairing.sequence;
        const unused = access === "usage" && !this.records.has(oid) ? { value: options.start, isCalled: false } : null;
        const position = positions.get(oid) ?? unused;
        const known = this.inStep.has(pairing) ? this.records.get(oid)?.reading : undefined;
        const isKnown = known?.run === run && known.value === position?.value && known.isCalled === position.isCalled;
        if (position && !isKnown) readings.set(pairing, { ...pairing.knownAs, options, file, run, ...position });
      }
    });
    note(troubles, "upstream", failures);
    return readings;
  }

  private async write(writer: Connection, readings: Map<Pairing, SequenceReading>, troubles: Troubles): Promise<void> {
    const { locks } = this;
    const due = [...readings].flatMap(([pairing, reading]) => {
      const { sequence, target, renames } = pairing;
      const record = this.records.get(sequence.oid);
      const isInStep =
        record?.locked === locks &&
        !renames &&
        isDeepStrictEqual(record.reading, reading) &&
        hasOptions(target, sequence, locks);
      if (isInStep) this.inStep.add(pairing);
      return isInStep ? [] : { ...pairing, reading };
    });
    const failures = await this.inBatches(due, async (batch) => {
      const schemas = batch.filter(({ target, renames }) => !target || renames).map(({ name }) => name.schema);
      const statements = batch.flatMap((one) => this.statementsFor(writer, one, one.reading));
      const lock = schemas.length > 0 ? [{ sql: LOCK_PREREQUISITES_SQL }] : [];
      await this.commit(writer, [...lock, ...(await createSchemasStatements(writer, schemas)), ...statements]);
      for (const { sequence, target, reading, renames } of batch) {
        const record = this.records.get(sequence.oid);
        if (!target || renames || record?.locked !== locks || !hasOptions(target, sequence, locks)) this.paired = null;
        if (!target) continue;
        this.orphans.delete(target.oid);
        this.records.set(sequence.oid, { upstreamOid: sequence.oid, target: target.oid, locked: locks, reading });
      }
    });
    note(troubles, "destination", failures);
  }

  private statementsFor(
    writer: Connection,
    { sequence, name, target, renames }: Pairing,
    reading: SequenceReading,
  ): Statement[] {
    const earlier = this.records.get(sequence.oid)?.reading;
    const ddl = target ? [] : [underGrantPolicy(writer, `CREATE SEQUENCE ${quoteName(name)}`)];
    if (target && renames) ddl.push(...renameSql("SEQUENCE", target, name));
    const place = placeSequenceStatement(this.session.ledger.fence, {
      upstreamOid: sequence.oid,
      target: target ? String(target.oid) : quoteName(name),
      reading,
      mayGoBack: earlier ? wasMovedBack(earlier, reading) : this.orphans.has(target?.oid ?? 0),
      locked: this.locks,
    });
    return [...ddl.map((sql) => ({ sql })), place];
  }

  private inBatches<One extends Pairing>(
    pairings: readonly One[],
    work: (batch: readonly One[]) => Promise<void>,
  ): Promise<Map<One, unknown>> {
    return inBatches(pairings, ({ sequence }) => this.troubles.has(sequence.oid), work);
  }

  /** The stream stands still for the commit alone. */
  private async commit(writer: Connection, statements: readonly Statement[]): Promise<void> {
    const { ledger } = this.session;
    try {
      await runPipeline(writer, [...beginSequencesStatements(ledger.fence), ...statements]);
      await ledger.exclusively(() => ledger.commit(writer, {}));
    } catch (error) {
      await writer.rollback();
      throw error;
    }
  }
}

/** A locked sequence does not cycle. */
function hasOptions(target: Sequence | null, { options }: Sequence, locked: boolean): boolean {
  return isDeepStrictEqual(target?.options, { ...options, cycle: options.cycle && !locked });
}

function note(troubles: Troubles, side: string, failures: ReadonlyMap<Pairing, unknown>): void {
  for (const [{ sequence }, error] of failures)
    troubles.set(sequence.oid, { name: sequence.sqlName, cause: `${side}: ${messageOf(error)}`, error });
}

/** Of the copies of the tables that own these sequences, by quoted name. */
async function readOwnerOids(
  writer: Connection,
  definitions: readonly TableDefinition[],
  sequences: readonly Sequence[],
): Promise<Map<string, number>> {
  if (!sequences.some(({ owner }) => owner)) return new Map();
  const tables = ownersAmong(definitions);
  const owners = sequences.flatMap(({ owner }) => tables.get(owner?.oid ?? 0) ?? []);
  const rows = await writer.rows<{ name: string; oid: number }>(
    "SELECT name, oid FROM unnest($1::text[]) name, CAST(to_regclass(name) AS oid) oid WHERE oid IS NOT NULL",
    [owners.map(quoteName)],
  );
  return new Map(rows.map(({ name, oid }) => [name, oid]));
}
