/**
 * The worker's copy of the progress that is stored in the destination, and the only way to change either.
 *
 * Every change commits behind one gate, and memory is updated after the commit and before the gate opens. So whoever
 * holds the gate sees exactly what is stored, and the stream stands still for them. The stream decides whether to apply
 * or park a table's changes while it holds the gate, which is why a table can leave or join it at an exact position.
 * When the outcome of a commit is unknown, memory may be wrong: the session ends, and the next one reads the truth.
 */
import { Mutex } from "async-mutex";
import { readCopyProgress } from "../../destination/progress/copies";
import { readExports, deleteExportStatement, saveExportStatement } from "../../destination/progress/exports";
import { findNoteOwners } from "../../destination/progress/key-notes";
import { discardParked, readParkedBytes } from "../../destination/progress/parking";
import { fenceStatement, flushStatement, type Fence, type SourceProgress } from "../../destination/progress/progress";
import { findScratchOwners } from "../../destination/scratch-tables";
import type { Lsn } from "../../domain/lsn";
import type { SourceEvent, TrafficCounters } from "../../domain/source/report";
import { announcementOf } from "../../export/announcements";
import type { ExportEvent } from "../../export/events";
import { transition } from "../../export/lifecycle";
import type { ExportRecord } from "../../export/record";
import { offsetOf } from "../../export/states";
import type { Begin } from "../../pgoutput/messages";
import type { Connection } from "../../postgres/connection";
import { StatementError, runPipeline, type Statement } from "../../postgres/pipeline";
import { SQLSTATE, databaseErrorOf } from "../../postgres/sqlstate";
import { Stopped } from "../common/errors";
import { Export } from "./export";

export type TableEvent = readonly [Export, ExportEvent];

export interface Entry {
  /** One that its table's state does not take is passed over. */
  events?: readonly TableEvent[];
  /** The transaction's rows are right only with all its events. If one is not taken, nothing commits. */
  needsAllEvents?: boolean;
  /** What the transaction has added to tables' parked changes, or taken away. */
  parkedBytes?: Iterable<readonly [Export, number]>;
  added?: readonly ExportRecord[];
  removed?: readonly Export[];
  /** Moves the stream position. */
  reached?: { position: Lsn; lastCommit: Begin | null };
  /** Sent first. Where the caller has no transaction open, they begin one. */
  statements?: readonly Statement[];
  /** It need not wait for the disk, unless it changes a record. Somebody must then flush. */
  mayBeLost?: boolean;
}

const COMMIT: Statement = { sql: "COMMIT", isKept: true };
const WITHOUT_WAITING: Statement = { sql: "SET LOCAL synchronous_commit = off", isKept: true };

export interface LedgerHooks {
  countersOf(exportId: string): TrafficCounters;
  announce(event: SourceEvent): void;
  committed(exportsChanged: boolean): void;
  /** Ends the session. */
  lostTrack(error: unknown): void;
}

/** For a list that follows from the records alone and is asked for often: it is made again only once they have changed. */
export function derivedFromRecords<Item>(
  derive: (exports: readonly Export[]) => Item[],
): (ledger: Ledger) => readonly Item[] {
  const known = new WeakMap<readonly Export[], Item[]>();
  return ({ exports }) => {
    const items = known.get(exports) ?? derive(exports);
    known.set(exports, items);
    return items;
  };
}

export class Ledger {
  /** What the destination shows. */
  position: Lsn;
  /** What a crash of the destination cannot take back. Nothing outside the session may learn of a later one. */
  durablePosition: Lsn;
  lastCommit: Begin | null;
  readonly fence: Fence;
  private readonly byOid = new Map<number, Export>();
  private readonly all = new Set<Export>();
  private listed: readonly Export[] | null = null;
  private readonly gate = new Mutex();

  private constructor(
    progress: SourceProgress,
    records: readonly ExportRecord[],
    private readonly hooks: LedgerHooks,
  ) {
    ({ position: this.position, lastCommit: this.lastCommit, fence: this.fence } = progress);
    this.durablePosition = this.position;
    for (const record of records) this.admit(record);
  }

  static async open(writer: Connection, progress: SourceProgress, hooks: LedgerHooks): Promise<Ledger> {
    const { sourceId } = progress.fence;
    const ledger = new Ledger(progress, await readExports(writer, sourceId), hooks);
    const parkedBytes = await readParkedBytes(writer, sourceId);
    const copies = await readCopyProgress(writer, sourceId);
    const notes = await findNoteOwners(writer, sourceId);
    const scratchOwners = new Set([...(await findScratchOwners(writer)), ...copies.keys(), ...notes]);
    for (const table of ledger.exports) {
      table.parkedBytes = parkedBytes.get(table.id) ?? 0;
      table.hasScratch = scratchOwners.has(table.id);
      table.copyProgress = copies.get(table.id) ?? null;
    }
    return ledger;
  }

  /** The same list until a record changes. */
  get exports(): readonly Export[] {
    return (this.listed ??= [...this.all]);
  }

  get size(): number {
    return this.all.size;
  }

  /** A copy's may lie beyond the stream's position. */
  get furthestOffset(): Lsn {
    return this.exports.reduce((furthest, { record: { state, copy } }) => {
      const offset = offsetOf(state, furthest);
      const own = copy && copy.position > offset ? copy.position : offset;
      return own > furthest ? own : furthest;
    }, this.position);
  }

  has(table: Export): boolean {
    return this.all.has(table);
  }

  exportOf(relationOid: number): Export | undefined {
    return this.byOid.get(relationOid);
  }

  takes([table, event]: TableEvent): boolean {
    return this.all.has(table) && transition(table.record, event, this.position) !== null;
  }

  exclusively<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.gate.runExclusive(work);
  }

  /** Commits the transaction that is open on `writer`. The caller holds the gate. */
  async commit(writer: Connection, entry: Entry): Promise<void> {
    const { added = [], removed = [], reached } = entry;
    const changed = (entry.events ?? []).flatMap(([table, event]) => {
      const record = this.all.has(table) && transition(table.record, event, this.position);
      if (!record && entry.needsAllEvents) throw new Stopped();
      return record ? { table, record, announcement: announcementOf(table.record, event, record) } : [];
    });
    const exportsChanged = changed.length + added.length + removed.length > 0;
    const isDurable = !entry.mayBeLost || exportsChanged;
    const statements = [
      ...(entry.statements ?? []),
      ...removed.map(({ id }) => deleteExportStatement(id)),
      ...changed.map(({ table, record }) => saveExportStatement(this.fence, record, table.record)),
      ...added.map((record) => saveExportStatement(this.fence, record)),
      fenceStatement(this.fence, this.position, reached?.position ?? this.position, reached?.lastCommit ?? null),
      ...(isDurable ? [] : [WITHOUT_WAITING]),
      COMMIT,
    ];
    if (writer.socket.destroyed) throw new Error("The connection to the destination was cut");
    try {
      await writer.uninterrupted(() => runPipeline(writer, statements));
    } catch (error) {
      const code = databaseErrorOf(error)?.code;
      // Only a server that failed before the COMMIT, or that refused it and lives on, has surely rolled back.
      const isEarly = error instanceof StatementError && error.statementIndex < statements.length - 1;
      if (!code || code === SQLSTATE.fenced || (!isEarly && /^(08|57P|XX)/.test(code))) this.hooks.lostTrack(error);
      throw error;
    }

    for (const table of removed) this.forget(table);
    for (const { table, record } of changed) {
      this.unindex(table);
      table.record = record;
      this.index(table);
    }
    for (const record of added) this.admit(record);
    for (const [table, bytes] of entry.parkedBytes ?? []) table.parkedBytes += bytes;
    this.position = reached?.position ?? this.position;
    this.lastCommit = reached?.lastCommit ?? this.lastCommit;
    if (isDurable) this.durablePosition = this.position;
    if (exportsChanged) this.listed = null;
    for (const { table, announcement } of changed)
      if (announcement) this.hooks.announce({ ...announcement, table: table.name });
    this.hooks.committed(exportsChanged);
  }

  /** Makes the present position durable. It needs no gate. */
  async flush(writer: Connection): Promise<void> {
    const { position } = this;
    if (position <= this.durablePosition) return;
    const [written] = await runPipeline(writer, [flushStatement(this.fence, position)]);
    if (!written)
      throw new Error("The destination has lost its last commits, or another worker has taken the source over");
    if (position > this.durablePosition) this.durablePosition = position;
    this.hooks.committed(false);
  }

  /** Commits an entry that is decided behind the gate, in a transaction of its own. */
  update(writer: Connection, decide: () => Entry): Promise<void> {
    return this.exclusively(async () => {
      const entry = decide();
      await this.commit(writer, { ...entry, statements: [{ sql: "BEGIN" }, ...(entry.statements ?? [])] });
    });
  }

  /** Deletes parked changes in the caller's transaction, but none that a stored copy needs. Gives the entry's `parkedBytes`. */
  async discardParked(writer: Connection, tables: readonly Export[], below: Lsn): Promise<[Export, number][]> {
    const bounds = tables
      .filter(({ parkedBytes }) => parkedBytes > 0)
      .map(({ id, record: { copy } }) => ({
        id,
        below: copy?.isWhole && copy.position < below ? copy.position : below,
      }));
    const freed = bounds.length > 0 ? await discardParked(writer, bounds) : new Map<string, number>();
    return tables.map((table) => [table, -(freed.get(table.id) ?? 0)]);
  }

  /** Outside a transaction, for tables that have no use for theirs. That needs no gate, and may take long. */
  async dropParked(writer: Connection, tables: readonly Export[]): Promise<void> {
    for (const [table, bytes] of await this.discardParked(writer, tables, this.position)) table.parkedBytes += bytes;
  }

  private admit(record: ExportRecord): void {
    const table = new Export(record, this.hooks.countersOf(record.id));
    this.all.add(table);
    this.index(table);
  }

  private forget(table: Export): void {
    this.all.delete(table);
    this.unindex(table);
  }

  private index(table: Export): void {
    if (table.state.name !== "dropped") this.byOid.set(table.record.relationOid, table);
  }

  private unindex(table: Export): void {
    if (this.byOid.get(table.record.relationOid) === table) this.byOid.delete(table.record.relationOid);
  }
}
