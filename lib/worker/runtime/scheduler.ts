import { TABLES_PER_TRANSACTION } from "../../upstream/publishing/publications";
import { pause } from "../common/waiting";
import type { Export, Task } from "../ledger/export";
import { startDrain } from "../tasks/catch-up/catch-up";
import { runLoadRound } from "../tasks/copy/load-round";
import { RefreshJobs } from "../tasks/refresh/jobs";
import { startOwnRefresh } from "../tasks/refresh/refresh-task";
import { cleanUp, startTask } from "../tasks/tasks";
import type { Session } from "./session";
import { planWork } from "./work-plan";

const TICK_MS = 250;
/** Lets tables that finish close together share their next step. */
const GATHER_MS = 10;
/** Joining the stream reads all sequences, so while many tables are being copied they join in larger groups. */
const DRAIN_GATHER_MS_PER_TABLE = 1.5;
const CLEAN_RETRY = { firstMs: 1000, longestMs: 60_000 };
/** More than one, so that a table added during a copy of days need not wait for it. */
const LOAD_ROUNDS_MAX = 3;
const OWN_REFRESHES_MAX = 2;
const DRAINS_MAX = 4;

/** Starts the work that tables need beside the stream. What they need follows from their state, so nothing is queued. */
export class Scheduler {
  private readonly jobs: RefreshJobs;
  private loadRounds = 0;
  private drainsGatherUntilMs = 0;

  constructor(private readonly session: Session) {
    this.jobs = new RefreshJobs(session);
  }

  async run(): Promise<never> {
    const { scheduling, signal } = this.session;
    for (;;) {
      this.startWork();
      await scheduling.wait(TICK_MS, signal);
      await pause(this.session.restMs(GATHER_MS), signal);
    }
  }

  private startWork(): void {
    const { session } = this;
    const awaitedByJobs = this.jobs.advance();
    const { exports, position } = session.ledger;
    const free = exports.filter((table) => table.isFree && !awaitedByJobs.has(table));
    const plan = planWork(free, session.definition, position, performance.now());
    const tasks = [...new Set(exports.map(({ task }) => task))].filter((task) => task !== null);
    const running = (kind: Task["kind"]): number => tasks.filter((task) => task.kind === kind && !task.jobId).length;

    session.hurryTo(plan.awaitedPosition);
    if (plan.clean.length > 0) this.startCleaning(plan.clean);
    if (plan.load.length > 0 && this.loadRounds < LOAD_ROUNDS_MAX) {
      this.loadRounds++;
      void runLoadRound(session, plan.load).then(() => this.loadRounds--);
    }
    if (plan.refresh.length > 0 && running("refresh") < OWN_REFRESHES_MAX) startOwnRefresh(session, plan.refresh);
    if (this.loadRounds > 0 && performance.now() < this.drainsGatherUntilMs) return;
    const groups = plan.drain.slice(0, Math.max(0, DRAINS_MAX - running("drain")));
    for (const group of groups) startDrain(session, group);
    if (groups.length > 0 && (plan.drain[groups.length]?.length ?? 0) < TABLES_PER_TRANSACTION)
      this.drainsGatherUntilMs = performance.now() + exports.length * DRAIN_GATHER_MS_PER_TABLE;
  }

  private startCleaning(tables: readonly Export[]): void {
    // Whatever comes of it, the next is no sooner than this.
    for (const table of tables) table.cleanRetry.later(CLEAN_RETRY);
    startTask(this.session, { kind: "clean" }, tables, {
      run: async () => {
        await cleanUp(this.session, tables);
        for (const table of tables) if (table.parkedBytes === 0) table.cleanRetry.reset();
      },
      failed: () => undefined,
    });
  }
}
