/** Keeps the exports in step with the upstream's catalog and the user's choice of tables. */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { readApprovals } from "../../../destination/progress/approvals";
import { msUntilBeat } from "../../../domain/beat";
import type { Lsn } from "../../../domain/lsn";
import type { Assignment } from "../../../domain/source/assignment";
import { destinationNameOf, rulesOf, type SourceRules } from "../../../domain/source/rules";
import { chooseTables, followRenames, type ChosenTable } from "../../../domain/source/selection";
import { newRecord, type ExportRecord } from "../../../export/record";
import { listMeasuredTables } from "../../../schema/read/tables";
import type { TableSummary } from "../../../schema/read/types";
import { readPolledVersion } from "../../../schema/read/versions";
import { readPosition, readPositionForWait } from "../../../upstream/position";
import { readPublished, type Published } from "../../../upstream/publishing/publications";
import { readSlot } from "../../../upstream/slots";
import type { Wakeup } from "../../common/waiting";
import type { Export } from "../../ledger/export";
import { inspectTables } from "../../ledger/inspect";
import { followRules } from "../../ledger/rules";
import { recordEvents } from "../../ledger/scope";
import type { MonitorContext } from "../context";
import type { SequenceFollower } from "../sequences/follower";
import { checkPublications } from "./check-publications";
import { followSurroundings } from "./follow-surroundings";
import type { OriginWatch } from "./origin-watch";
import { PublicationUpkeep, type UpkeepContext } from "./publication-upkeep";
import { reconcile } from "./reconcile";

const INTERVAL_MS_MIN = 1000;
const INTERVAL_MS_MAX = 8000;
/** With thousands of tables a check is slow, and is then made less often. */
const IDLE_TO_BUSY_RATIO = 20;
/** Lengthens the longest interval, so that checks of tens of thousands do not keep a core of the upstream busy. */
const INTERVAL_MS_MAX_PER_TABLE = 1.5;

export interface WatcherContext extends MonitorContext, UpkeepContext {
  readonly publicationOids: number[];
  readonly origins: OriginWatch;
  readonly sequences: SequenceFollower;
  /** Woken by each new assignment. */
  readonly catalogWatch: Wakeup;
  /** One that a lock in the destination keeps from its parents stays for now. */
  removeExports(tables: readonly Export[]): Promise<void>;
}

function recordOf(
  { table, revision, existingRows, recovered }: ChosenTable<TableSummary>,
  slotPosition: Lsn,
  rules: SourceRules,
): ExportRecord {
  const { oid, schema, sqlName, ancestors } = table;
  return newRecord(
    {
      id: randomUUID(),
      relationOid: oid,
      table: destinationNameOf(rules, table),
      chosenAs: { sqlName, schema, ancestors },
      choiceRevision: revision,
      existingRows,
      keepsRows: recovered?.keepsRows ?? false,
      savesRows: recovered?.savesRows ?? false,
    },
    slotPosition,
  );
}

function requestOf({ syncRequested, tableChoices, definition }: Assignment): unknown {
  const { tables, exclude, destination_schemas, table_rules, schema_changes, keyless_tables } = definition;
  return [
    syncRequested,
    tableChoices,
    tables,
    exclude,
    destination_schemas,
    table_rules,
    schema_changes,
    keyless_tables,
  ];
}

export class CatalogWatcher {
  private last = { request: null as unknown, transactions: "", version: "", intervalMs: 0, atMs: 0 };
  private exportsChecked: readonly Export[] = [];
  private syncBegun: number | null = null;
  private hasRemovalsLeft = false;
  private probedAtMs = 0;

  private readonly upkeep: PublicationUpkeep;

  constructor(private readonly session: WatcherContext) {
    this.upkeep = new PublicationUpkeep(session);
  }

  run(): Promise<never> {
    return Promise.race([this.watch(), this.upkeep.run()]);
  }

  private async watch(): Promise<never> {
    const { session } = this;
    for (;;) {
      const isRequested = (): boolean => !isDeepStrictEqual(requestOf(session.worker.assignment), this.last.request);
      if (!isRequested()) await session.catalogWatch.wait(msUntilBeat(INTERVAL_MS_MIN), session.signal);
      if (isRequested()) {
        await this.check();
      } else if (performance.now() >= this.last.atMs + this.last.intervalMs) {
        if (this.hasRemovalsLeft || (await this.hasAnythingChanged())) await this.check();
        else session.readings.catalogChecks++;
      }
    }
  }

  async check(): Promise<void> {
    const { session } = this;
    const asked = session.worker.assignment;
    const startedAtMs = performance.now();
    const isSync = asked.syncRequested !== this.syncBegun;
    this.syncBegun = asked.syncRequested;
    const polled = isSync ? session.sequences.nextRound() : null;
    this.exportsChecked = session.ledger.exports;
    const transactions = await this.readTransactions();
    const { version, tables, published, position } = await session.connections.catalog(async (upstream) => ({
      // First, so that whatever the reads below miss shows as a change.
      version: await readPolledVersion(upstream),
      position: (await readPosition(upstream)).position,
      tables: await listMeasuredTables(upstream),
      published: await readPublished(upstream, session.publications),
    }));
    checkPublications(session.publications, session.publicationOids, published.oids);
    if (isSync) session.stream.hurryTo(position);
    const assignment = { ...asked, tableChoices: followRenames(asked.tableChoices, tables) };
    if (!isDeepStrictEqual(assignment.tableChoices, asked.tableChoices)) session.worker.noteChoices(assignment);
    // Before anything that waits for the destination: the upstream's updates fail while a keyless table is published.
    await this.upkeep.review(tables, published);
    await followSurroundings(session);
    const exportsBefore = session.ledger.exports;
    this.describe(tables, assignment);
    await this.followSelection(assignment, tables, published);
    if (session.ledger.exports !== exportsBefore) {
      this.describe(tables, assignment);
      await this.upkeep.review(tables, published);
    }
    await session.origins.update();
    await this.releaseApproved(assignment);
    await followRules(session);
    await inspectTables(session, session.ledger.exports);

    const tookMs = performance.now() - startedAtMs;
    const intervalMsMax = Math.max(INTERVAL_MS_MAX, session.ledger.size * INTERVAL_MS_MAX_PER_TABLE);
    const intervalMs = Math.min(intervalMsMax, tookMs * IDLE_TO_BUSY_RATIO);
    this.last = { request: requestOf(asked), transactions, version, intervalMs, atMs: performance.now() };
    session.readings.catalogChecks++;
    // Rounds end in order, so syncs complete in order.
    const { tried } = this.upkeep;
    void polled?.then(async () => {
      await tried;
      session.readings.syncCompleted = assignment.syncRequested;
      session.worker.reportSoon();
    });
  }

  private async hasAnythingChanged(): Promise<boolean> {
    const { exports } = this.session.ledger;
    // A plan may have been shown just after it was approved, or ceased to need that.
    if (exports !== this.exportsChecked && exports.some(({ state }) => state.name === "awaiting_approval")) return true;
    const transactions = await this.readTransactions();
    if (transactions === this.last.transactions) return false;
    // A check passes over tables that are being copied, so the same catalog may tell more once their records have changed.
    if (this.session.ledger.exports !== this.exportsChecked) return true;
    if ((await this.session.connections.catalog(readPolledVersion)) !== this.last.version) return true;
    await followSurroundings(this.session);
    this.last = { ...this.last, transactions, atMs: performance.now() };
    return false;
  }

  /** Each look counts as a check of its own, so no two share a reading. */
  private async readTransactions(): Promise<string> {
    const { transactions } = await this.session.probe.read(this.probedAtMs);
    this.probedAtMs = performance.now();
    return transactions;
  }

  private async followSelection(assignment: Assignment, tables: TableSummary[], published: Published): Promise<void> {
    const { session } = this;
    const { ledger, connections, signal } = session;
    const canExport = (table: TableSummary): boolean =>
      session.ownsPublications ? !table.partitioned && !table.unlogged : published.members.has(table.oid);
    const known = ledger.exports.map((table) => ({
      export: table,
      isDropped: table.state.name === "dropped",
      ...table.record,
    }));
    const { added: wanted, removed, gone } = reconcile(known, tables, canExport, assignment);

    const neverCopied = gone.filter(({ baseline }) => baseline === null);
    const leaving = [...removed, ...neverCopied].map((record) => record.export);
    if (leaving.length > 0) await session.removeExports(leaving);
    const left = leaving.filter((table) => ledger.has(table));
    this.hasRemovalsLeft = left.length > 0;
    // A table that is wanted anew waits for its former export to go.
    const added = wanted.filter(({ table }) => !left.some(({ record }) => record.relationOid === table.oid));
    const dropped = gone.filter((record) => record.baseline !== null && record.state.name !== "dropping");
    if (added.length + dropped.length === 0) return;
    const slot = added.length > 0 ? await connections.catalog((upstream) => readSlot(upstream, assignment.slot)) : null;
    const goneAt = dropped.length > 0 ? (await connections.catalog(readPositionForWait)).position : 0n;
    // The dropped leave the stream at once, so that nobody takes them for caught up, and never before their successors are known.
    await connections.writers.use(signal, (writer) =>
      ledger.update(writer, () => ({
        events: dropped.map((record) => [record.export, { type: "gone", goneAt }]),
        added: added.map((chosen) => recordOf(chosen, slot?.confirmedFlush ?? 0n, rulesOf(assignment))),
      })),
    );
  }

  /** Takes tables off hold whose change has been approved, or needs no approval any more. */
  private async releaseApproved({ id, definition }: Assignment): Promise<void> {
    const { ledger, connections, signal } = this.session;
    const awaiting = ledger.exports.flatMap((table) =>
      table.state.name === "awaiting_approval" ? { table, approvalId: table.state.approvalId } : [],
    );
    if (awaiting.length === 0) return;
    const approved = await connections.writers.use(signal, (writer) => readApprovals(writer, id));
    await recordEvents(
      this.session,
      awaiting
        .filter(({ approvalId }) => definition.schema_changes !== "hold" || approved.has(approvalId))
        .map(({ table, approvalId }) => [table, { type: "approved", approvalId }]),
    );
  }

  private describe(tables: readonly TableSummary[], { definition, tableChoices }: Assignment): void {
    const { ledger, worker, ownsPublications } = this.session;
    for (const { oid, sqlName, estimatedRows, estimatedBytes, keyColumns, ancestors } of tables) {
      const table = ledger.exportOf(oid);
      if (!table) continue;
      Object.assign(table.upstream, { name: sqlName, estimatedRows, estimatedBytes, keyColumns });
      table.upstream.ancestors = ancestors.map((ancestor) => ancestor.sqlName);
    }
    const unlogged = tables.filter((table) => ownsPublications && table.unlogged && !table.partitioned);
    const names = chooseTables(unlogged, definition, tableChoices).map(({ table }) => table.sqlName);
    const code = "unlogged_tables";
    if (names.length === 0) worker.warnings.delete(code);
    else
      worker.warnings.set(code, {
        code,
        message: `Unlogged tables cannot be replicated, and only a cutover copies them: ${names.slice(0, 10).join(", ")}${names.length > 10 ? " and more" : ""}.`,
        hint: "ALTER TABLE ... SET LOGGED makes one join.",
      });
  }
}
