/** Polls sequences, on connections of its own, so that neither their number nor a lock on one holds up other work. */
import type { ProblemCode } from "../../../domain/problem-codes";
import { Pool } from "../../../postgres/pool";
import type { UpstreamStamps } from "../../../upstream/stamps";
import { describeTroubles, type Troubles } from "../../common/sequence-troubles";
import { unlessAborted, Wakeup } from "../../common/waiting";
import type { Export } from "../../ledger/export";
import { usesSequences } from "./plan";
import { SequenceRounds, type SequenceContext } from "./round";

const REST_MS_MIN = 500;
/** Also keeps the connections, whose servers take long to learn thousands of sequences again. */
const REST_MS_MAX = 2000;
const REST_TO_WORK_RATIO = 0.5;
/** After a round this short, the rest ends on the beat. */
const SHORT_ROUND_MS_MAX = 50;
const LOCK_SETTINGS = { lock_timeout: "25ms" };
/** For how long those who wait for a round wait for a sequence that another session has locked. */
const PATIENCE_MS = 1000;
const RETRY_MS = 50;

interface Waiter {
  resolve: (troubles: Troubles) => void;
  /** When the first round that it waited for ended. */
  sinceMs?: number;
}

function restMsAfter(roundMs: number, probe: SequenceContext["probe"]): number {
  if (roundMs <= SHORT_ROUND_MS_MAX) return probe.msUntilNextLook(REST_MS_MIN);
  return Math.min(REST_MS_MAX, Math.max(REST_MS_MIN, roundMs * REST_TO_WORK_RATIO));
}

export class SequenceFollower {
  private readonly wakeup = new Wakeup();
  private readonly rounds: SequenceRounds;
  private waiters: Waiter[] = [];
  /** Since when each sequence has failed without a break. */
  private failingSinceMs = new Map<number, number>();

  constructor(private readonly session: SequenceContext) {
    this.rounds = new SequenceRounds(session);
  }

  /** Resolves once a round that began after this call is in the destination, and never if the session ends first. */
  nextRound(): Promise<Troubles> {
    this.wakeup.wake();
    return new Promise((resolve) => this.waiters.push({ resolve }));
  }

  /** A copy or a change of schema creates sequences at their start. They get their positions before the table streams. */
  async place(tables: readonly Export[], signal: AbortSignal): Promise<void> {
    if (this.session.definition.sequences === "off") return;
    if (tables.some(({ record }) => record.baseline && usesSequences(record.baseline.definition)))
      await unlessAborted(this.nextRound(), signal);
  }

  async run(): Promise<never> {
    const { connections, probe, signal } = this.session;
    const upstreams = new Pool(() => connections.openUpstream(LOCK_SETTINGS));
    const writers = new Pool(() => connections.openWriter(LOCK_SETTINGS));
    for (let seen: UpstreamStamps | null = null; ;) {
      // The probe gives a reading twice only while the upstream stands still, and rounds then slow down with it.
      const stamps: UpstreamStamps | null = this.waiters.length > 0 ? null : await probe.read();
      if (stamps && stamps === seen) {
        await this.wakeup.wait(probe.msUntilNextLook(REST_MS_MIN), signal);
        continue;
      }
      seen = stamps;
      const startedAtMs = performance.now();
      const served = this.waiters.splice(0);
      await upstreams.use(signal, (upstream) =>
        writers.use(signal, (writer) => this.rounds.run(upstream, writer, served.length > 0)),
      );
      const isSettled = this.review();
      for (const waiter of served) {
        waiter.sinceMs ??= performance.now();
        if (isSettled || performance.now() - waiter.sinceMs > PATIENCE_MS) waiter.resolve(this.rounds.troubles);
        else this.waiters.push(waiter);
      }
      const restMs = restMsAfter(performance.now() - startedAtMs, probe);
      await this.wakeup.wait(this.waiters.length > 0 ? RETRY_MS : restMs, signal);
    }
  }

  /** Warns of the troubles that have lasted. Gives whether there are no others, which may yet pass. */
  private review(): boolean {
    const { troubles, isReleased } = this.rounds;
    const { warnings } = this.session.worker;
    const nowMs = performance.now();
    this.failingSinceMs = new Map([...troubles.keys()].map((oid) => [oid, this.failingSinceMs.get(oid) ?? nowMs]));
    const lasting = new Map(
      [...troubles].filter(([oid, { error }]) => !error || nowMs - (this.failingSinceMs.get(oid) ?? 0) > PATIENCE_MS),
    );
    const warn = (code: ProblemCode, isDue: boolean, message: string, hint: string): void => {
      if (isDue) warnings.set(code, { code, message, hint });
      else warnings.delete(code);
    };
    warn(
      "sequences_behind",
      lasting.size > 0,
      `Sequences that cannot be followed now: ${describeTroubles(lasting)}.`,
      "End the transaction that locks the sequence, grant what is missing, or make it logged. It then follows by itself.",
    );
    warn(
      "sequences_released",
      isReleased,
      "The destination's sequences were released, so they give values and only move forward.",
      'To lock them again, set sequences to "follow" and then to "locked".',
    );
    return lasting.size === troubles.size;
  }
}
