/**
 * Announces where this source's rows come from, and stops a table whose rows would come back to where they have been.
 *
 * A new table is announced as pending first, and the upstream's announcements are read again afterwards, so of two sources
 * that begin together at least one sees the other. If the upstream's table is itself a copy, news from further up may be on
 * its way, so the table also waits until its origins have stood still. A table that is already copied gives way only to a
 * loop with no pending source in it: the newcomer is the one to be refused.
 */
import { isDeepStrictEqual } from "node:util";
import { Mutex } from "async-mutex";
import { readDatabaseMarks, readOrigins, readOriginsVersion, writeAnnouncement } from "../../../destination/origins";
import { msUntilBeat } from "../../../domain/beat";
import type { Problem } from "../../../domain/problem";
import {
  announce,
  isOriginOf,
  Origins,
  replicationLoop,
  type Announcement,
  type Lineage,
  type Origin,
} from "../../../domain/source/origins";
import { destinationNameOf, type SourceRules } from "../../../domain/source/rules";
import { parseSqlName, showName } from "../../../domain/sql-text";
import { gapOf } from "../../../export/states";
import type { SessionConnections } from "../../common/connections";
import { pause } from "../../common/waiting";
import type { Export } from "../../ledger/export";
import type { Ledger } from "../../ledger/ledger";
import { stopTasks } from "../../ledger/task-runner";
import type { UpstreamProbe } from "../probe";

const POLL_MS = 1000;
/** Of polls that may be left out in a row. The next keeps the connection for the catalog, which the pool would close. */
const SKIPS_MAX = 3;
const ADMISSION_POLL_MS = 100;
/** Each source of a chain passes news on within one poll. */
const SETTLE_MS = 2.5 * POLL_MS;

export interface OriginContext {
  ledger: Ledger;
  connections: SessionConnections;
  probe: UpstreamProbe;
  signal: AbortSignal;
  own: Omit<Origin, "isPending">;
  rules(): SourceRules;
}

interface Standing {
  isAdmitted: boolean;
  origins: Origin[];
  /** Since when it has been announced with these origins. */
  announcedAtMs: number | null;
}

function lineagesInDestination({ upstream, record }: Export, rules: SourceRules): Lineage[] {
  const nameOf = (sqlName: string): string => showName(destinationNameOf(rules, parseSqlName(sqlName)));
  const wanted = { name: nameOf(upstream.name), ancestors: upstream.ancestors.map(nameOf) };
  // Until a rename has been followed, the copy has its former name.
  return record.baseline ? [wanted, { name: showName(record.table), ancestors: [] }] : [wanted];
}

export class OriginWatch {
  private readonly turn = new Mutex();
  private readonly standings = new WeakMap<Export, Standing>();
  private upstream = { version: "", origins: new Origins([]) };
  private announced: Announcement | null = null;
  private judged: readonly Export[] = [];

  constructor(private readonly context: OriginContext) {}

  async run(): Promise<never> {
    const { ledger, probe, signal } = this.context;
    for (let seen = "", skips = 0; ;) {
      await pause(msUntilBeat(POLL_MS), signal);
      const { transactions } = await probe.read();
      const isJudged = ledger.exports === this.judged;
      if (isJudged && transactions === seen && skips++ < SKIPS_MAX) continue;
      [seen, skips] = [transactions, 0];
      await this.update(isJudged);
    }
  }

  /** Waits until each table may be written or has been refused, and gives the refused. One that was refused before is judged anew. */
  async admit(tables: readonly Export[], signal: AbortSignal): Promise<Export[]> {
    for (const table of tables)
      if (!this.standingOf(table)) this.standings.set(table, { isAdmitted: false, origins: [], announcedAtMs: null });
    const isPending = (table: Export): boolean => this.isLive(table) && this.standings.get(table)?.isAdmitted === false;
    for (let rounds = 0; tables.some(isPending); rounds++) {
      if (rounds > 1) await pause(ADMISSION_POLL_MS, signal);
      await this.update();
    }
    return tables.filter((table) => !this.standings.has(table));
  }

  update(onlyIfUpstreamChanged = false): Promise<void> {
    return this.turn.runExclusive(async () => {
      const { connections, ledger } = this.context;
      const readAtMs = performance.now();
      const version = await connections.catalog(readOriginsVersion);
      if (version === this.upstream.version && onlyIfUpstreamChanged) return;
      if (version !== this.upstream.version)
        this.upstream = { version, origins: await connections.catalog(readOrigins) };
      this.judged = ledger.exports;
      await this.refuseLoops();
      await this.announce(readAtMs);
    });
  }

  private isLive(table: Export): boolean {
    return this.context.ledger.has(table) && table.state.name !== "dropped";
  }

  /** None for a table that has been refused. */
  private standingOf(table: Export): Standing | undefined {
    const { baseline, state } = table.record;
    if (!this.standings.has(table) && gapOf(state)?.cause !== "loop")
      this.standings.set(table, { isAdmitted: baseline !== null, origins: [], announcedAtMs: null });
    return this.standings.get(table);
  }

  private async refuseLoops(): Promise<void> {
    const { connections, signal, own } = this.context;
    const { origins } = this.upstream;
    if (origins.isEmpty) return;
    const destination = await connections.writers.use(signal, readDatabaseMarks);
    const loops = new Map<string, Export[]>();
    for (const table of this.judged) {
      const standing = this.isLive(table) && this.standingOf(table);
      const found = origins.of(table.upstream);
      if (!standing || (standing.isAdmitted && found.some(({ isPending }) => isPending))) continue;
      const closing =
        found.find((origin) => isOriginOf(origin, destination)) ??
        found.find(({ sourceId }) => sourceId === own.sourceId);
      if (!closing) continue;
      const tables = loops.get(closing.sourceName) ?? [];
      loops.set(closing.sourceName, tables);
      tables.push(table);
    }
    for (const [sourceName, tables] of loops) await this.refuse(tables, replicationLoop("this table", sourceName));
  }

  /** It parks nothing, and stays stopped when the loop is broken: what it would then apply may have gone round. */
  private async refuse(tables: readonly Export[], problem: Problem): Promise<void> {
    const { connections, signal, ledger } = this.context;
    await connections.writers.use(signal, (writer) =>
      ledger.update(writer, () => {
        // Behind the gate, so that no task commits the table afterwards.
        stopTasks(tables.filter((table) => this.standings.get(table)?.isAdmitted));
        return { events: tables.map((table) => [table, { type: "lost_changes", gap: { cause: "loop", problem } }]) };
      }),
    );
    for (const table of tables) this.standings.delete(table);
  }

  /** A table counts as admitted only once that has been announced. */
  private async announce(readAtMs: number): Promise<void> {
    const { connections, signal, ledger, own } = this.context;
    const next = this.judged.flatMap((table) => {
      const standing = this.isLive(table) && this.standingOf(table);
      if (!standing) return [];
      const origins = this.upstream.origins.of(table.upstream);
      const announcedAtMs = isDeepStrictEqual(origins, standing.origins) ? standing.announcedAtMs : null;
      const hasSettled = announcedAtMs !== null && readAtMs - announcedAtMs >= (origins.length > 0 ? SETTLE_MS : 0);
      return { table, origins, announcedAtMs, isAdmitted: standing.isAdmitted || hasSettled };
    });
    const rules = this.context.rules();
    const announcement = announce(
      next.map(({ table, origins, isAdmitted }) => ({
        lineages: lineagesInDestination(table, rules),
        origins: [...origins, { ...own, isPending: !isAdmitted }],
      })),
    );
    if (!isDeepStrictEqual(announcement, this.announced))
      await connections.writers.use(signal, (writer) =>
        ledger.exclusively(async () => {
          await writer.execute("BEGIN");
          await writeAnnouncement(writer, own.sourceId, announcement);
          await ledger.commit(writer, {});
        }),
      );
    this.announced = announcement;
    const nowMs = performance.now();
    for (const { table, announcedAtMs, ...standing } of next)
      this.standings.set(table, { ...standing, announcedAtMs: announcedAtMs ?? nowMs });
  }
}
