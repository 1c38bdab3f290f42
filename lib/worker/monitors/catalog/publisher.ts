import { Mutex } from "async-mutex";
import { backoffMs } from "../../../domain/backoff";
import { someNames } from "../../../domain/format";
import type { SourceEvent } from "../../../domain/source/report";
import type { Connection } from "../../../postgres/connection";
import { applyPublishing, type NewFilters } from "../../../upstream/publishing/publishing";
import type { PublishingPlan, PublishingWish } from "../../../upstream/publishing/publishing-plan";

/** Between runs that make a locked table's users wait. */
const PATIENCE_RETRY = { firstMs: 2000, longestMs: 30_000 };

/** Makes a session's changes to its own publications and to replica identities, one run at a time. */
export class Publisher {
  private readonly turn = new Mutex();
  private failedRuns = 0;
  private patientAtMs = 0;

  constructor(
    readonly wish: () => PublishingWish,
    private readonly addEvent: (event: SourceEvent) => void,
  ) {}

  /** Gives the errors by table OID. */
  apply(primary: Connection, oids: readonly number[], filters?: NewFilters): Promise<Map<number, Error>> {
    return this.turn.runExclusive(async () => {
      const isPatient = performance.now() >= this.patientAtMs;
      const { failures, altered } = await applyPublishing(primary, this.wish(), oids, isPatient, filters);
      if (isPatient && failures.size === 0) this.failedRuns = 0;
      else if (isPatient) this.patientAtMs = performance.now() + backoffMs(PATIENCE_RETRY, ++this.failedRuns);
      this.announce(
        "Gave REPLICA IDENTITY FULL, for want of a key or for a row filter, to",
        altered.filter(({ identity }) => identity === "FULL"),
      );
      this.announce(
        "Put back the replica identity of",
        altered.filter(({ identity }) => identity !== "FULL"),
      );
      return failures;
    });
  }

  private announce(deed: string, tables: readonly PublishingPlan[]): void {
    if (tables.length === 0) return;
    const message = `${deed} ${someNames(tables.map(({ sqlName }) => sqlName))}.`;
    this.addEvent({ level: "info", code: "identity_set", message });
  }
}
