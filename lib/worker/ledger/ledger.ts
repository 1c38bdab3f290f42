/**
 * The worker's copy of the progress that is stored in the destination, and the only way to change either.
 *
 * Every change commits behind one gate, and memory is updated after the commit and before the gate opens. So whoever
 * holds the gate sees exactly what is stored, and the stream stands still for them. The stream decides whether to apply
 * or park a table's changes while it holds the gate, which is why a table can leave or join it at an exact position.
 * When the outcome of a commit is unknown, memory may be wrong: the session ends, and the next one reads the truth.
 */
import { Mutex } from "async-mutex";
import {
  deleteExportStatement,
  fenceStatement,
  saveExportStatement,
  type Fence,
  type SourceProgress,
} from "../../destination/progress/progress";
import type { Lsn } from "../../domain/lsn";
import type { TrafficCounters } from "../../domain/source/report";
import { withFormerNeeds } from "../../export/former-needs";
import { withStatusChange } from "../../export/offsets";
import type { ExportRecord } from "../../export/record";
import type { Begin } from "../../pgoutput/messages";
import type { Connection } from "../../postgres/connection";
import { runPipeline, type Statement } from "../../postgres/pipeline";
import { SQLSTATE, databaseErrorOf } from "../../postgres/sqlstate";
import { Export } from "./export";

export interface Entry {
  changes?: readonly (readonly [Export, Partial<ExportRecord>])[];
  added?: readonly ExportRecord[];
  removed?: readonly Export[];
  /** Moves the stream position. */
  reached?: { position: Lsn; lastCommit: Begin | null };
  /** Sent first. Where the caller has no transaction open, they begin one. */
  statements?: readonly Statement[];
}

export interface LedgerHooks {
  countersOf(exportId: string): TrafficCounters;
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
  position: Lsn;
  lastCommit: Begin | null;
  readonly fence: Fence;
  private readonly byOid = new Map<number, Export>();
  private readonly all = new Set<Export>();
  private listed: readonly Export[] | null = null;
  private readonly gate = new Mutex();

  constructor(
    progress: SourceProgress,
    records: readonly ExportRecord[],
    private readonly hooks: LedgerHooks,
  ) {
    ({ position: this.position, lastCommit: this.lastCommit, fence: this.fence } = progress);
    for (const record of records) this.admit(record);
  }

  /** The same list until a record changes. */
  get exports(): readonly Export[] {
    return (this.listed ??= [...this.all]);
  }

  get size(): number {
    return this.all.size;
  }

  has(table: Export): boolean {
    return this.all.has(table);
  }

  exportOf(relationOid: number): Export | undefined {
    return this.byOid.get(relationOid);
  }

  exclusively<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.gate.runExclusive(work);
  }

  /** Commits the transaction that is open on `writer`. The caller holds the gate. */
  async commit(writer: Connection, entry: Entry): Promise<void> {
    const { added = [], removed = [], reached } = entry;
    const changed = (entry.changes ?? [])
      .filter(([table]) => this.all.has(table))
      .map(([table, change]) => ({
        table,
        record: withFormerNeeds(table.record, withStatusChange(table.record, change, this.position)),
      }));
    const statements = [
      ...(entry.statements ?? []),
      ...removed.map(({ id }) => deleteExportStatement(id)),
      ...changed.map(({ table, record }) => saveExportStatement(this.fence, record, table.record)),
      ...added.map((record) => saveExportStatement(this.fence, record)),
      fenceStatement(this.fence, this.position, reached?.position ?? this.position, reached?.lastCommit ?? null),
      { sql: "COMMIT" },
    ];
    if (writer.socket.destroyed) throw new Error("The connection to the destination was cut");
    try {
      await writer.uninterrupted(() => runPipeline(writer, statements));
    } catch (error) {
      const refusal = databaseErrorOf(error);
      // Only a server that answered with an error and lives on has surely rolled back.
      if (!refusal?.code || /^(08|57P|XX)/.test(refusal.code) || refusal.code === SQLSTATE.fenced)
        this.hooks.lostTrack(error);
      throw error;
    }

    for (const table of removed) this.forget(table);
    for (const { table, record } of changed) {
      this.unindex(table);
      table.record = record;
      this.index(table);
    }
    for (const record of added) this.admit(record);
    this.position = reached?.position ?? this.position;
    this.lastCommit = reached?.lastCommit ?? this.lastCommit;
    const exportsChanged = changed.length + added.length + removed.length > 0;
    if (exportsChanged) this.listed = null;
    this.hooks.committed(exportsChanged);
  }

  /** Commits an entry that is decided behind the gate, in a transaction of its own. */
  update(writer: Connection, decide: () => Entry): Promise<void> {
    return this.exclusively(async () => {
      const entry = decide();
      await this.commit(writer, { ...entry, statements: [{ sql: "BEGIN" }, ...(entry.statements ?? [])] });
    });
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
    if (table.record.status !== "dropped") this.byOid.set(table.record.relationOid, table);
  }

  private unindex(table: Export): void {
    if (this.byOid.get(table.record.relationOid) === table) this.byOid.delete(table.record.relationOid);
  }
}
