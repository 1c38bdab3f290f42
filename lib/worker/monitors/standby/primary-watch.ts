import type { Lsn } from "../../../domain/lsn";
import { messageOf } from "../../../domain/problem";
import type { Holder } from "../../../domain/views/standby-view";
import type { Connection } from "../../../postgres/connection";
import { readHolders } from "../../../upstream/holders";
import { readPrimaryState } from "../../../upstream/replica";
import { pause } from "../../common/waiting";
import type { MonitorContext } from "../context";
import { withDeadline } from "./deadline";

const POLL_MS = 1000;
const ANSWER_MS_MAX = 5000;

/** Reads a standby's primary in a loop of its own, so that one that is down or silent holds up nothing. */
export class PrimaryWatch {
  /** Null while the primary cannot be asked. */
  latest: { flushed: Lsn; holders: Holder[] } | null = null;

  constructor(private readonly session: MonitorContext) {}

  async run(): Promise<void> {
    const { connections, signal, worker, identity, definition } = this.session;
    if (!identity.isPhysicalReplica || definition.primary_url === null) return;
    const code = "primary_unavailable";
    for (;;) {
      try {
        this.latest = await withDeadline(ANSWER_MS_MAX, signal, (deadline) =>
          connections.primaries.use(deadline, (primary) => this.read(primary)),
        );
        worker.warnings.delete(code);
      } catch (error) {
        signal.throwIfAborted();
        this.latest = null;
        worker.warnings.set(code, {
          code,
          message: `The server at primary_url cannot tell how far behind the standby is. ${messageOf(error)}`,
          hint: "Streaming goes on, but no table can be added or refreshed. If the primary has moved, change primary_url.",
        });
      }
      await pause(POLL_MS, signal);
    }
  }

  private async read(primary: Connection): Promise<NonNullable<typeof this.latest>> {
    const { identity } = this.session;
    const { systemIdentifier, timeline, flushed } = await readPrimaryState(primary);
    if (systemIdentifier !== identity.systemIdentifier) throw new Error("It belongs to another cluster.");
    if (timeline !== identity.timeline)
      throw new Error(`It is on timeline ${timeline}, and the standby on ${identity.timeline}.`);
    return { flushed, holders: await readHolders(primary) };
  }
}
