/**
 * One upstream snapshot, shared by the tables that are copied together.
 *
 * The order is the argument. A table is published first, so every later change is sent. It starts parking next, before
 * the snapshot is taken: whatever the stream had passed over by then had already committed, and so is in the snapshot.
 * The copy then holds every commit below the consistent point, and the parked log every commit from it on.
 *
 * It keeps the upstream's dead rows, so it ends within `snapshot_seconds_max`. Only a reader that could not go on under
 * another may keep it longer.
 */
import type { Lsn } from "../../domain/lsn";
import { TableError, TransientError, type Problem } from "../../domain/problem";
import { type Baseline } from "../../export/record";
import { isResumable } from "../../export/stored-copy";
import type { Connection } from "../../postgres/connection";
import { ownRowsOf } from "../../postgres/own-rows";
import type { Ruling } from "../../rules/read-rules";
import { hidesData, keepsOutTheSame, RULE_CHANGED } from "../../rules/restriction";
import type { LeafShape, TableShape } from "../../schema/read/types";
import { readPositionForWait } from "../../upstream/position";
import { type Membership } from "../../upstream/publishing/publications";
import { enterReadingPath } from "../../upstream/reading-path";
import { enterSnapshot, lockUnchangedTable, takePlainSnapshot, type Snapshot } from "../../upstream/snapshot";
import { isWorthSampling, measureTable, sampleRows, type TableMeasure } from "../../upstream/table-reading";
import { Stopped } from "../common/errors";
import type { SlotWait } from "../common/slot-wait";
import { childController, pause } from "../common/waiting";
import type { Export } from "../ledger/export";
import { readBaseline, readRowFilterOf } from "../ledger/rules";
import type { SnapshotContext } from "./context";
import { CopyWatch } from "./copy-watch";
import { publishTables, type Publishing } from "./publish";
import { sliceTimingOf } from "./slice-timing";
import { withFreshRouting } from "./stale-routing";

/** An upstream table that is locked inside the snapshot. */
export interface OpenTable {
  reader: Connection;
  baseline: Baseline;
  measure: TableMeasure;
  rowFilter: string | null;
  /** Its copy can go on under another snapshot. */
  isResumable: boolean;
}

export interface SnapshotOptions {
  /** False for one that needs no slot and parks nothing, since its rows need not be those of a position. */
  isExact?: boolean;
  /** For the tables whose copy may outlast it. */
  notesKeys?(table: Export): boolean;
}

const AGE_POLL_MS = 250;

const EXPIRED: Problem = {
  code: "snapshot_expired",
  message: "The work under a snapshot did not end within snapshot_seconds_max.",
  hint: "It goes on by itself under a new snapshot. If it makes no headway, raise that limit.",
};

const FILTER_UNCOVERED: Problem = {
  code: "row_filter",
  message:
    "The table's row filter needs REPLICA IDENTITY FULL, which the table cannot have without making writes fail.",
  hint: "Filter by columns of the key alone, or remove the column list that another publication has for the table.",
};

/** Through its root, a leaf's old rows come as the leaf logged them, whatever the root claims. */
function checkLeafIdentities({ leaves, keyColumns, identity }: TableShape): void {
  const fits = (leaf: LeafShape): boolean =>
    keyColumns.length > 0
      ? leaf.identity === "full" || leaf.keyColumns.join() === keyColumns.join()
      : leaf.identity === "full" && identity === "full";
  const unfit = leaves?.find((leaf) => !fits(leaf));
  if (unfit)
    throw new TableError({
      code: "partition_identity",
      message: `Partition ${unfit.sqlName} does not identify its rows as its root does, so its changes cannot be placed.`,
      hint: "Give the root a primary key that the partitions use, or give the root and every partition REPLICA IDENTITY FULL.",
    });
}

export class SharedSnapshot {
  readonly isExact: boolean;
  readonly watch: CopyWatch;
  private readonly controller: AbortController;
  private readonly readersLeft: Set<Export>;
  private readonly aging = new AbortController();
  private readonly exempt = new WeakSet<AbortController>();
  private isExpired = false;
  private publishing: Publishing = new Map();
  private taken: Snapshot | null = null;

  constructor(
    readonly session: SnapshotContext,
    tables: readonly Export[],
    private readonly options: SnapshotOptions = {},
  ) {
    this.isExact = options.isExact ?? true;
    this.watch = new CopyWatch(session);
    this.controller = childController(session.signal);
    this.readersLeft = new Set(tables);
  }

  get snapshot(): Snapshot {
    if (!this.taken) throw new Error("the snapshot has not been taken");
    return this.taken;
  }

  /** Aborts when no further work should begin under it. */
  get ending(): AbortSignal {
    return this.aging.signal;
  }

  /** Returns without a snapshot if no table could be published; `membershipOf` then throws each one's cause. */
  async take(): Promise<void> {
    const { session, readersLeft } = this;
    const { signal } = this.controller;
    for (const table of readersLeft) table.progress.phase = "publish";
    const published = (): Export[] =>
      [...readersLeft].filter((table) => !(this.publishing.get(table) instanceof Error));
    const wait: SlotWait = {
      connections: session.connections,
      signal,
      isStandby: session.identity.isPhysicalReplica,
      canWakePrimary: session.definition.primary_url !== null,
      show: (obstacle) => {
        for (const table of published()) table.obstacle = obstacle;
      },
    };
    await session.guard?.hold(signal);
    this.publishing = await publishTables(session, [...readersLeft], wait);
    if (published().length === 0) return;

    if (this.isExact)
      await withFreshRouting(session, published(), wait, async () => {
        await this.capture(published);
        this.taken = await session.snapshots.take(wait);
      });
    else {
      const keeper = await session.connections.openUpstream({}, { signal });
      this.taken = await takePlainSnapshot(keeper, () => this.readPosition());
    }
    Promise.race([this.watch.run(signal), this.age(signal)]).catch(() => undefined);
  }

  private async readPosition(): Promise<Lsn> {
    return (await this.session.connections.catalog(readPositionForWait)).position;
  }

  private async capture(tablesNow: () => Export[]): Promise<void> {
    // An earlier change may be from before the table had its filter or its columns, and the snapshot will hold it.
    const hiding = new Set(tablesNow().filter((table) => hidesData(this.membershipOf(table).restriction)));
    const now = hiding.size > 0 ? await this.readPosition() : 0n;
    for (const table of tablesNow()) {
      const { restriction, sendsUpdatesAndDeletes, keepsRows } = this.membershipOf(table);
      const { keyColumns } = table.upstream;
      const notes = keyColumns.length > 0 && sendsUpdatesAndDeletes && !keepsRows && this.options.notesKeys?.(table);
      table.hasScratch ||= notes === true;
      table.progress.phase = "snapshot";
      table.progress.capture = { from: hiding.has(table) ? now : 0n, restriction, ...(notes && { keyColumns }) };
    }
  }

  private async age(signal: AbortSignal): Promise<void> {
    const takenAtMs = performance.now();
    const reach = async (mark: "endingMs" | "cutMs"): Promise<void> => {
      const leftMs = (): number => takenAtMs + sliceTimingOf(this.session.definition)[mark] - performance.now();
      while (leftMs() > 0) await pause(Math.min(AGE_POLL_MS, leftMs()), signal);
    };
    await reach("endingMs");
    this.aging.abort(new Stopped());
    await reach("cutMs");
    this.isExpired = true;
    for (const copy of this.watch.readers.values()) if (!this.exempt.has(copy)) copy.abort(new TransientError(EXPIRED));
    this.endIfExpired();
  }

  /** A reader that was cut off may be slow to leave, as when it waits for the stream. */
  private endIfExpired(): void {
    if (this.isExpired && ![...this.watch.readers.values()].some((copy) => this.exempt.has(copy)))
      this.controller.abort(new Stopped());
  }

  /** Lets the work of `copy` keep the snapshot for as long as it takes. */
  exemptFromLimit(copy: AbortController): void {
    this.exempt.add(copy);
  }

  membershipOf(table: Export): Membership & Pick<Ruling, "restriction"> {
    const membership = this.publishing.get(table) ?? new Stopped();
    if (membership instanceof Error) throw membership;
    return membership;
  }

  /** The upstream keeps old rows for as long as the snapshot lives, so it ends with its last reader. */
  doneReading(table: Export): void {
    this.readersLeft.delete(table);
    if (this.readersLeft.size === 0) this.controller.abort(new Stopped());
  }

  /** Runs `work` on a connection inside the snapshot. `copy` is aborted should that connection block somebody. */
  read<Result>(copy: AbortController, work: (reader: Connection) => Promise<Result>): Promise<Result> {
    return this.session.connections.readers.use(copy.signal, async (reader) => {
      if (this.isExpired && (!this.exempt.has(copy) || this.controller.signal.aborted))
        throw new TransientError(EXPIRED);
      this.watch.readers.set(reader.pid, copy);
      try {
        await enterSnapshot(reader, this.snapshot);
        const result = await work(reader);
        await reader.execute("COMMIT");
        return result;
      } finally {
        this.watch.readers.delete(reader.pid);
        this.endIfExpired();
      }
    });
  }

  /** Locks and describes a table for the length of `work`, after which the table is done with the snapshot. */
  async open<Result>(
    table: Export,
    copy: AbortController,
    work: (source: OpenTable) => Promise<Result>,
  ): Promise<Result> {
    const { signature, sendsUpdatesAndDeletes, columns, restriction, keepsRows } = this.membershipOf(table);
    const oid = table.record.relationOid;
    const result = await this.read(copy, async (reader) => {
      const shape = await lockUnchangedTable(reader, oid, (read) => this.session.connections.catalog(read));
      if (sendsUpdatesAndDeletes) checkLeafIdentities(shape);
      else if (restriction?.filterId && shape.identity === "key") throw new TableError(FILTER_UNCOVERED);
      const side = { shape, membership: signature, appendOnly: !sendsUpdatesAndDeletes, published: columns };
      const baseline = await readBaseline(this.session, reader, table, side);
      if (!keepsOutTheSame(restriction, baseline.restriction)) throw new TransientError(RULE_CHANGED);
      const rowFilter = await readRowFilterOf(this.session, reader, baseline);
      const measure = await measureTable(reader, shape);
      const namesObjects = measure.namingValues.length > 0;
      const canGoOn = isResumable(baseline, keepsRows) && !namesObjects;
      if (!canGoOn) this.exemptFromLimit(copy);
      if (!measure.isAnalyzed && !table.record.copy && isWorthSampling(shape, measure)) {
        const relation = ownRowsOf({ ...shape, partitioned: false });
        await reader.execute("SAVEPOINT sample");
        await enterReadingPath(reader, {
          relation,
          searchPath: baseline.definition.searchPath,
          namesObjects,
          rowFilter,
        });
        measure.estimatedRows = await sampleRows(reader, shape, measure.pages);
        await reader.execute("ROLLBACK TO sample; RELEASE sample");
      }
      table.progress.phase = "copy";
      table.progress.rows = { known: measure.estimatedRows, staged: 0 };
      return work({ reader, baseline, measure, rowFilter, isResumable: canGoOn });
    });
    this.doneReading(table);
    return result;
  }
}
