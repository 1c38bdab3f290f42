/**
 * The source before a reverse source watches the old database for others' writes, and sees only what its publications
 * send. So the reverse source keeps its own tables in those, with updates and deletes: also the ones that it creates,
 * those that have lost their key, and append-only ones that were locked during the cutover.
 */
import { Mutex } from "async-mutex";
import { upstreamObjectNames } from "../../../domain/names";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { quoteName } from "../../../postgres/quote";
import { applyPublishing } from "../../../upstream/publishing/publishing";
import { pause } from "../../common/waiting";
import { derivedFromRecords } from "../../ledger/ledger";
import type { SourceScope } from "../../ledger/scope";

const RETRY_MS = 1000;

const listBaselines = derivedFromRecords((exports) =>
  exports.flatMap(({ record: { baseline, state } }) => (baseline && state.name !== "dropped" ? baseline : [])),
);

export class WatchPublisher {
  private readonly published = new WeakSet<Baseline>();
  private readonly turns = new Mutex();

  constructor(private readonly scope: SourceScope) {}

  /** Ends at once for any other source. */
  async run(): Promise<void> {
    while (this.scope.worker.assignment.move?.start) {
      await this.keep();
      await pause(RETRY_MS, this.scope.signal);
    }
  }

  /** A table that is locked is left for the next call. */
  async keep(): Promise<void> {
    const { worker, ledger, connections, signal } = this.scope;
    const slot = worker.assignment.move?.start?.formerSlot;
    if (slot === undefined) return;
    await this.turns.runExclusive(async () => {
      const due = listBaselines(ledger).filter((baseline) => !this.published.has(baseline));
      if (due.length > 0) await connections.writers.use(signal, (writer) => this.publish(writer, slot, due));
    });
  }

  private async publish(writer: Connection, slot: string, due: readonly Baseline[]): Promise<void> {
    // The publications go with their source, which may be deleted first.
    const tables = await writer.rows<{ oid: number; place: number }>(
      `SELECT to_regclass(name)::oid AS oid, place::int - 1 AS place FROM unnest($1::text[]) WITH ORDINALITY t (name, place)
       WHERE to_regclass(name) IS NOT NULL AND EXISTS (SELECT FROM pg_publication WHERE pubname = $2)`,
      [due.map(({ destination }) => quoteName(destination)), upstreamObjectNames(slot).updatesPublication],
    );
    const wish = { slot, keylessTables: "full_identity", isExport: () => true } as const;
    const oids = tables.map(({ oid }) => oid);
    const { failures } = await applyPublishing(writer, wish, oids, true);
    const left = new Set(tables.filter(({ oid }) => failures.has(oid)).map(({ place }) => place));
    for (const [place, baseline] of due.entries()) if (!left.has(place)) this.published.add(baseline);
  }
}
