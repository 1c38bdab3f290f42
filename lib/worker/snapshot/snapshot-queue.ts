/**
 * Takes a session's snapshots, one slot at a time.
 *
 * All callers share one wait. Those that asked before a slot's creation began share its snapshot; a later one may have
 * published a table since, and gets the next. Each keeps the snapshot in a plain connection of its own, so the slot and
 * its WAL sender are held only for the creation.
 */
import { backoffMs } from "../../domain/backoff";
import type { Problem } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { keepSnapshot, takeSnapshot, type Snapshot } from "../../upstream/snapshot";
import { isOutOfHeadroom } from "../../upstream/temporary-slots";
import { Stopped } from "../common/errors";
import type { SlotBudget } from "../common/slot-budget";
import { whileSlotIsCreated, type SlotWait } from "../common/slot-wait";
import { childController, pause, unlessAborted } from "../common/waiting";
import { NO_HEADROOM, awaitExhaustion, awaitHeadroom } from "./headroom";

const SETBACK_REST = { firstMs: 500, longestMs: 10_000 };

interface Caller {
  wait: SlotWait;
  resolve(snapshot: Snapshot): void;
  reject(error: unknown): void;
}

/** The work towards one snapshot. */
interface Round {
  controller: AbortController;
  /** Those whom the slot that is being created will serve. Null while anybody may still join. */
  sharers: Caller[] | null;
}

export class SnapshotQueue {
  private readonly callers = new Set<Caller>();
  private round: Round | null = null;
  private obstacle: Problem | null = null;

  /** `budget` is shared with the bulk reads. */
  constructor(private readonly budget: SlotBudget) {}

  /** The snapshot is begun after this call, and lasts until the wait's signal aborts. */
  async take(wait: SlotWait): Promise<Snapshot> {
    wait.signal.throwIfAborted();
    const caller: Caller = { wait, resolve: () => undefined, reject: () => undefined };
    const taken = new Promise<Snapshot>((resolve, reject) => Object.assign(caller, { resolve, reject }));
    this.callers.add(caller);
    if (this.obstacle) wait.show(this.obstacle);
    if (!this.round) void this.serve(wait);
    try {
      return await unlessAborted(taken, wait.signal);
    } finally {
      this.callers.delete(caller);
      wait.show(null);
      if (wait.signal.aborted && this.served().length === 0) this.round?.controller.abort(new Stopped());
    }
  }

  /** The callers that the present round works for. */
  private served(): Caller[] {
    return (this.round?.sharers ?? [...this.callers]).filter((caller) => this.callers.has(caller));
  }

  private readonly show = (obstacle: Problem | null): void => {
    this.obstacle = obstacle;
    for (const { wait } of this.callers) wait.show(obstacle);
  };

  /** A session's waits differ only in their signal and in whom they tell. */
  private async serve(first: SlotWait): Promise<void> {
    while (this.callers.size > 0) {
      const round: Round = (this.round = { controller: new AbortController(), sharers: null });
      const { signal } = round.controller;
      try {
        await this.runRound(round, { ...first, signal, show: this.show });
      } catch (error) {
        for (const caller of signal.aborted ? [] : this.served()) this.refuse(caller, error);
      }
      this.show(null);
    }
    this.round = null;
  }

  private async runRound(round: Round, wait: SlotWait): Promise<void> {
    for (let setbacks = 1; ; setbacks++) {
      await awaitHeadroom(wait, this.budget);
      if (await this.attempt(round, wait)) return;
      round.sharers = null;
      wait.show(NO_HEADROOM);
      await this.budget.evictReads();
      await pause(backoffMs(SETBACK_REST, setbacks), wait.signal);
    }
  }

  /** Gives false if it had to give up for want of a slot or a sender. */
  private async attempt(round: Round, wait: SlotWait): Promise<boolean> {
    const { connections } = wait;
    const claim = await this.budget.claim("snapshot", wait);
    round.sharers = [...this.callers];
    // Opened meanwhile, so that handing over takes only a round trip.
    const keepers = new Map(
      round.sharers.map((caller) => [caller, connections.openUpstream({}, { signal: caller.wait.signal })]),
    );
    for (const opening of keepers.values()) opening.catch(() => undefined);
    let snapshot: Snapshot | null = null;
    try {
      const walsender = await claim.connect((signal) => connections.openWalsender(signal));
      const taken = (snapshot = await this.createSlot(wait, walsender, claim.name));
      if (!taken) return false;
      await Promise.all([...keepers].map(([caller, opening]) => this.handOver(taken, caller, opening)));
      await walsender.close();
      claim.release();
      return true;
    } catch (error) {
      if (isOutOfHeadroom(error)) return false;
      throw error;
    } finally {
      for (const opening of snapshot ? [] : keepers.values())
        opening.then((keeper) => keeper.close()).catch(() => undefined);
      await claim.abandon();
    }
  }

  private async createSlot(wait: SlotWait, walsender: Connection, slot: string): Promise<Snapshot | null> {
    const watching = childController(wait.signal);
    const giveUp = async (): Promise<null> => {
      await awaitExhaustion({ ...wait, signal: watching.signal }, () => this.obstacle !== null);
      return null;
    };
    try {
      return await whileSlotIsCreated(wait, walsender, () => Promise.race([takeSnapshot(walsender, slot), giveUp()]));
    } finally {
      watching.abort(new Stopped());
    }
  }

  private async handOver(snapshot: Snapshot, caller: Caller, opening: Promise<Connection>): Promise<void> {
    let keeper: Connection | undefined;
    try {
      keeper = await opening;
      caller.resolve(await keepSnapshot(keeper, snapshot));
      this.callers.delete(caller);
    } catch (error) {
      keeper?.cut();
      this.refuse(caller, error);
    }
  }

  private refuse(caller: Caller, error: unknown): void {
    caller.reject(error);
    this.callers.delete(caller);
  }
}
