/**
 * Keeps on a standby's primary the rows that this source needs, and no others.
 *
 * The slot on the standby needs old catalog rows for as long as it lags; a copy needs old rows of every table, but only
 * while it runs. A physical slot on the primary holds the two apart. The server never moves a horizon back, and nothing
 * brings back what was vacuumed, so the order is: `hold` pins both at the primary's present, the standby replays that
 * far, and only then is a slot or snapshot made there. After that the horizons only follow forward.
 *
 * The guard belongs to the worker and not to a session: a destination that is down is just when the slot lags. While the
 * standby cannot be asked, the horizons stay where they are. No failure of the guard stops the source.
 */
import { Mutex } from "async-mutex";
import { guardApplicationName, upstreamObjectNames } from "../../../domain/names";
import { messageOf, type Problem } from "../../../domain/problem";
import { Connection } from "../../../postgres/connection";
import { Pool } from "../../../postgres/pool";
import { endSessionsOf } from "../../../postgres/sessions";
import { createGuardSlot, pulseSlot, startSlotlessFeedback, type Horizons } from "../../../upstream/feedback";
import { readCatalogXmins, readGuardedPrimary, type GuardedPrimary } from "../../../upstream/holders";
import { dropSlotIfExists } from "../../../upstream/slots";
import { WALSENDER_SETTINGS } from "../../../upstream/stream/logical-stream";
import { oldestXid, widenXid, type FullXid } from "../../../upstream/xid";
import { Wakeup } from "../../common/waiting";
import type { WorkerContext } from "../../common/worker-context";
import { withDeadline } from "./deadline";

const TICK_MS = 1000;
const ANSWER_MS_MAX = 15_000;

const SLOTLESS: Problem = {
  code: "horizon_guard_slotless",
  message:
    "The primary has no free replication slot for the horizon guard. The source is protected, but the primary keeps dead rows of every table while it lags.",
  hint: "Drop a slot that is not needed, or raise max_replication_slots. The guard takes a slot once one is free.",
};

/** A snapshot or a slot that is being made or used. Its horizon is null until the primary has been asked. */
interface Hold {
  xmin: FullXid | null;
}

export class HorizonGuard {
  private readonly holds = new Set<Hold>();
  private readonly released = new Wakeup();
  private readonly oneAtATime = new Mutex();
  private readonly standbys = new Pool(() => this.open(this.worker.assignment.definition.upstream_url));
  private readonly primaries = new Pool(() => this.open(this.primaryUrl));
  private readonly slot: string;
  private readonly isTemporary: boolean;
  /** Any error on this connection drops a temporary slot, so it runs nothing else. */
  private channel: { walsender: Connection; sendSlotless: ((horizons: Horizons) => void) | null } | null = null;
  private catalogXmin: FullXid | null = null;

  constructor(
    private readonly worker: WorkerContext,
    private readonly primaryUrl: string,
    private readonly signal: AbortSignal,
  ) {
    this.slot = upstreamObjectNames(worker.assignment.slot).guardSlot;
    this.isTemporary = worker.assignment.definition.horizon_guard !== "persistent";
  }

  async run(): Promise<never> {
    for (;;) {
      await this.tick();
      await this.released.wait(TICK_MS, this.signal);
    }
  }

  /** Keeps every row that is visible now until `until` aborts. */
  async hold(until: AbortSignal): Promise<void> {
    until.throwIfAborted();
    const hold: Hold = { xmin: null };
    this.holds.add(hold);
    until.addEventListener("abort", () => {
      this.holds.delete(hold);
      this.released.wake();
    });
    await this.tick();
  }

  private tick(): Promise<void> {
    return this.oneAtATime.runExclusive(async () => {
      const { warnings } = this.worker;
      try {
        await this.follow();
        if (this.channel?.sendSlotless) warnings.set("horizon_guard", SLOTLESS);
        else warnings.delete("horizon_guard");
      } catch (error) {
        warnings.set("horizon_guard", {
          code: "horizon_guard_down",
          message: `The horizon guard cannot do its work on the primary: ${messageOf(error)}`,
          hint: "Tidemark tries again by itself. Meanwhile a vacuum of the primary's catalogs may invalidate the source's slot.",
        });
      }
    });
  }

  private async follow(): Promise<void> {
    // Taken before the standby is read: a slot whose hold has ended by now is then seen there.
    const holds = [...this.holds];
    const slots = await this.ask(this.standbys, readCatalogXmins).catch(() => null);
    const primary = await this.ask(this.primaries, (connection) => readGuardedPrimary(connection, this.slot));
    const xmin = oldestXid(holds.map((hold) => (hold.xmin ??= primary.oldestRunning)));

    if (slots) {
      const own = slots.get(this.worker.assignment.slot);
      // A new slot starts from the oldest horizon of the slots that are there already.
      const needed = own !== undefined ? [own] : holds.length > 0 ? [...slots.values()] : [];
      this.catalogXmin = oldestXid([xmin, ...needed.map((xid) => widenXid(xid, primary.oldestRunning))]);
    } else {
      this.catalogXmin ??= primary.guard?.catalogXmin ?? null;
    }
    const horizons = { xmin, catalogXmin: this.catalogXmin };
    if (this.channel || primary.guard || oldestXid([xmin, this.catalogXmin]) !== null)
      await this.send(primary, horizons);
  }

  private async send(primary: GuardedPrimary, horizons: Horizons): Promise<void> {
    const earlier = this.channel;
    const isInPlace = earlier?.sendSlotless ? !primary.hasFreeSlot : primary.guard !== null;
    const isKept = earlier !== null && isInPlace && !earlier.walsender.socket.destroyed;
    const { walsender, sendSlotless } = isKept ? earlier : await this.connect(primary, earlier?.walsender);
    try {
      // Compared with what the slot shows, since a primary that crashes goes back to older values.
      const isSet = primary.guard?.xmin === horizons.xmin && primary.guard.catalogXmin === horizons.catalogXmin;
      if (sendSlotless) sendSlotless(horizons);
      else if (!isKept || !isSet)
        await this.promptly(walsender, pulseSlot(walsender, this.slot, primary.flushed, horizons));
      this.channel = { walsender, sendSlotless };
      if (!isKept) earlier?.walsender.cut();
    } catch (error) {
      walsender.cut();
      throw error;
    }
  }

  /** `earlier` goes on holding what it holds until the new channel does. */
  private async connect(primary: GuardedPrimary, earlier?: Connection): Promise<NonNullable<typeof this.channel>> {
    const { guard, hasFreeSlot, flushed } = primary;
    const isReused = guard?.isTemporary === false && !this.isTemporary;
    await this.ask(this.primaries, async (connection) => {
      const spared = earlier && !earlier.socket.destroyed ? [earlier.pid] : [];
      await endSessionsOf(connection, guardApplicationName(this.worker.assignment.id), spared);
      if (!isReused) await dropSlotIfExists(connection, this.slot);
    });
    const walsender = await this.open(this.primaryUrl, true);
    if (!guard && !hasFreeSlot) return { walsender, sendSlotless: startSlotlessFeedback(walsender, flushed) };
    if (!isReused) await this.promptly(walsender, createGuardSlot(walsender, this.slot, this.isTemporary));
    return { walsender, sendSlotless: null };
  }

  private ask<Result>(pool: Pool, read: (connection: Connection) => Promise<Result>): Promise<Result> {
    return withDeadline(ANSWER_MS_MAX, this.signal, (signal) => pool.use(signal, read));
  }

  /** Cuts a walsender whose command fails or hangs. */
  private async promptly(walsender: Connection, command: Promise<void>): Promise<void> {
    try {
      await withDeadline(ANSWER_MS_MAX, this.signal, () => command);
    } catch (error) {
      walsender.cut();
      throw error;
    }
  }

  private open(url: string, replication = false): Promise<Connection> {
    const applicationName = guardApplicationName(this.worker.assignment.id);
    return Connection.open(url, { applicationName, replication, settings: WALSENDER_SETTINGS, signal: this.signal });
  }
}

const guards = new WeakMap<WorkerContext, HorizonGuard>();

/** The worker's guard, if its source has one. The first call starts it, and it runs until `stop` aborts. */
export function guardOf(worker: WorkerContext, stop: AbortSignal): HorizonGuard | null {
  const { definition, upstreamIdentity } = worker.assignment;
  const { primary_url, horizon_guard } = definition;
  const isWanted = (horizon_guard ?? "off") !== "off" && upstreamIdentity?.isPhysicalReplica !== false;
  if (!guards.has(worker) && isWanted && primary_url !== null) {
    const guard = new HorizonGuard(worker, primary_url, stop);
    guards.set(worker, guard);
    guard.run().catch(() => undefined);
  }
  return guards.get(worker) ?? null;
}
