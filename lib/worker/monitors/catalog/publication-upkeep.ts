/** Keeps the tables that are in our publications as they should be there, when they change or stop being exports. */
import { isDeepStrictEqual } from "node:util";
import { backoffMs } from "../../../domain/backoff";
import { upstreamObjectNames } from "../../../domain/names";
import { messageOf } from "../../../domain/problem";
import type { TableSummary } from "../../../schema/read/types";
import type { Published } from "../../../upstream/publishing/publications";
import { readOwnIdentitiesOf, readPublishingPlans } from "../../../upstream/publishing/publishing";
import { hasSteps, type PublishingPlan } from "../../../upstream/publishing/publishing-plan";
import { listFiltered } from "../../../upstream/publishing/row-filters";
import { Wakeup } from "../../common/waiting";
import type { SourceScope } from "../../ledger/scope";
import type { Publisher } from "./publisher";

const RETRY = { firstMs: 1000, longestMs: 5000 };
const IDLE_MS = 3_600_000;

export interface UpkeepContext extends SourceScope {
  readonly publisher: Publisher;
}

export class PublicationUpkeep {
  /** Names by OID. */
  private readonly due = new Map<number, string>();
  private readonly wakeup = new Wakeup();
  private readonly awaitingRound: (() => void)[] = [];
  private lastRound = Promise.resolve();

  constructor(private readonly session: UpkeepContext) {}

  /** Resolves once all that has been found so far has been tried. */
  get tried(): Promise<void> {
    return this.lastRound;
  }

  /** Finds what is to be done and has it done, without waiting for that. A table that is not published yet is left to its copy. */
  async review(tables: readonly TableSummary[], published: Published): Promise<void> {
    const { ledger, connections, publisher, ownsPublications } = this.session;
    if (!ownsPublications) return;
    const [inInserts, inUpdates] = published.tables;
    const isDoubtful = ({ oid, identity }: TableSummary): boolean =>
      (inInserts?.has(oid) === true || inUpdates?.has(oid) === true) &&
      (identity !== "key" || !inUpdates?.has(oid) || !ledger.exportOf(oid));
    const wish = publisher.wish();
    const { plans, list, nextList } = await connections.catalog(async (upstream) => {
      const listed = await readOwnIdentitiesOf(upstream, wish.slot);
      const filtered = await listFiltered(upstream, upstreamObjectNames(wish.slot).updatesPublication);
      const oids = new Set([...tables.filter(isDoubtful).map(({ oid }) => oid), ...listed.keys(), ...filtered]);
      return readPublishingPlans(upstream, wish, [...oids]);
    });
    this.describe(plans);

    for (const { oid, sqlName } of plans.filter(hasSteps)) this.due.set(oid, sqlName);
    if (!isDeepStrictEqual(list, nextList))
      for (const oid of [...list.keys(), ...nextList.keys()])
        if (list.get(oid) !== nextList.get(oid) && !this.due.has(oid)) this.due.set(oid, `the table with OID ${oid}`);
    if (this.due.size === 0) return;
    this.lastRound = new Promise((resolve) => this.awaitingRound.push(resolve));
    this.wakeup.wake();
  }

  async run(): Promise<never> {
    const { signal } = this.session;
    for (let failures = 0; ; failures = this.due.size > 0 ? failures + 1 : 0) {
      await this.wakeup.wait(failures > 0 ? backoffMs(RETRY, failures) : IDLE_MS, signal);
      const awaiting = this.awaitingRound.splice(0);
      if (this.due.size > 0) await this.round();
      for (const resolve of awaiting) resolve();
    }
  }

  private describe(plans: readonly PublishingPlan[]): void {
    const byOid = new Map(plans.map(({ oid, appendOnly }) => [oid, appendOnly]));
    for (const table of this.session.ledger.exports)
      table.upstream.appendOnly = byOid.get(table.record.relationOid) ?? null;
  }

  private async round(): Promise<void> {
    const { connections, signal, worker, publisher } = this.session;
    const names = new Map(this.due);
    this.due.clear();
    const oids = [...names.keys()];
    const failures = await connections.primaries
      .use(signal, (primary) => publisher.apply(primary, oids))
      .catch((error: unknown) => new Map(oids.map((oid) => [oid, error])));
    signal.throwIfAborted();
    const code = "publishing_delayed";
    worker.warnings.delete(code);
    for (const [oid, name] of names) {
      if (!failures.has(oid)) continue;
      this.due.set(oid, name);
      worker.warnings.set(code, {
        code,
        message: `The replica identity or the publications of ${name} could not be changed: ${messageOf(failures.get(oid))}.`,
        hint: "Tidemark tries again by itself. End any transaction that has the table open upstream.",
      });
    }
  }
}
