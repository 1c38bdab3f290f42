import { msUntilBeat } from "../../../domain/beat";
import { TABLES_PER_TRANSACTION } from "../../../upstream/publishing/publications";
import { pause } from "../../common/waiting";
import { largestFirst, type Export, type Task } from "../../ledger/export";
import { stopTasks } from "../../ledger/task-runner";
import { catchUp } from "../../tasks/catch-up/catch-up";
import { cleanUp, dropCopies } from "../../tasks/clean-up";
import { CopyGroup } from "../../tasks/copy/copy-group";
import { copyTable } from "../../tasks/copy/first-copy";
import { runAutomaticRefresh } from "../../tasks/refresh/run-refresh";
import { followChange } from "../../tasks/schema-change/follow-change";
import { retire } from "../../tasks/schema-change/retire";
import type { Session } from "../session";
import { recordFailure, type ScheduledKind } from "./failures";
import { RefreshJobs } from "./refresh-jobs";
import { planWork } from "./work-plan";

const TICK_MS = 100;
/** Whatever ends a rest also wakes the scheduler. */
const RESTING_TICK_MS = 1000;
/** Lets tables that finish close together share their next step. */
const GATHER_MS = 10;
/** Each round looks at every table, and must not take the processor when there are thousands. */
const GATHER_MS_PER_TABLE = 0.2;
/** Joining the stream reads all sequences, so while many tables are being copied they join in larger groups. */
const JOIN_GATHER_MS_PER_TABLE = 1.5;

/** More than one where a long task, such as a copy of days or an index build, must keep no other table waiting. */
const AT_ONCE_MAX = { copy: 3, refresh: 2, catch_up: 4, schema_change: 8, retire: 1, clean: Infinity };

/** It needs nothing, and waits for neither a time nor a position. */
function isAtRest({ record: { state, copy }, isFree, hasScratch, parkedBytes }: Export): boolean {
  const hasLeftovers = copy !== null || hasScratch || parkedBytes > 0;
  return (state.name === "streaming" || (state.name === "dropped" && !state.keepsPlaceFor)) && isFree && !hasLeftovers;
}

/** Starts all the work that tables need beside the stream. */
export class Scheduler {
  private readonly jobs: RefreshJobs;
  /** Copies count by their groups. */
  private readonly running = { copy: 0, refresh: 0, catch_up: 0, schema_change: 0, retire: 0, clean: 0 };
  private joinsGatherUntilMs = 0;

  constructor(private readonly session: Session) {
    this.jobs = new RefreshJobs(session);
  }

  async run(): Promise<never> {
    const { scheduling, ledger, worker, signal } = this.session;
    for (;;) {
      this.startWork();
      const rests = worker.assignment.jobs.length === 0 && ledger.exports.every(isAtRest);
      const isWoken = await scheduling.wait(rests ? msUntilBeat(RESTING_TICK_MS) : TICK_MS, signal);
      if (isWoken || !rests) await pause(Math.max(GATHER_MS, ledger.size * GATHER_MS_PER_TABLE), signal);
    }
  }

  private startWork(): void {
    const { session } = this;
    const { ledger, tasks, stream, definition } = session;
    const plan = planWork(ledger.exports, {
      awaited: this.jobs.advance(),
      asked: this.jobs.askedTables(),
      streamPosition: ledger.position,
      nowMs: performance.now(),
      halts: definition.on_table_trouble === "halt",
      retryAtMs: (table, kind) => tasks.retryAtMs(table, kind),
    });
    stream.hurryTo(plan.awaitedPosition);
    if (plan.stop.length > 0) stopTasks(plan.stop);

    this.startEach("clean", [plan.clean], (tables) => this.start("clean", tables, () => this.clean(tables)));
    this.startEach("clean", [plan.abandon], (tables) =>
      this.start("clean", tables, () => dropCopies(session, tables, null)),
    );
    this.startEach("retire", [plan.retire], (tables) =>
      this.start("retire", tables, ({ controller }) => retire(session, tables, controller.signal)),
    );
    this.startEach("copy", [plan.copy], (tables) => this.copy(tables));
    this.startEach("refresh", [plan.refresh], (tables) =>
      this.start("refresh", tables, (task) =>
        runAutomaticRefresh(session, { tables, preview: false, deletesKeptRows: false }, task),
      ),
    );
    this.startEach("schema_change", plan.schemaChanges, (tables) =>
      this.start("schema_change", tables, ({ controller }) => followChange(session, tables, controller.signal)),
    );

    if (this.running.copy > 0 && performance.now() < this.joinsGatherUntilMs) return;
    const started = this.startEach("catch_up", plan.catchUps, (tables) =>
      this.start("catch_up", tables, (task) => catchUp(session, tables, task)),
    );
    if (started > 0 && (plan.catchUps[started]?.length ?? 0) < TABLES_PER_TRANSACTION)
      this.joinsGatherUntilMs = performance.now() + ledger.size * JOIN_GATHER_MS_PER_TABLE;
  }

  /** Starts as many as may run. Gives their number. */
  private startEach(
    kind: ScheduledKind,
    groups: readonly Export[][],
    run: (tables: Export[]) => Promise<unknown>,
  ): number {
    const started = groups.filter(({ length }) => length > 0).slice(0, AT_ONCE_MAX[kind] - this.running[kind]);
    this.running[kind] += started.length;
    for (const tables of started) void run(tables).then(() => this.running[kind]--);
    return started.length;
  }

  /** Never rejects. */
  private start(kind: ScheduledKind, tables: readonly Export[], work: (task: Task) => Promise<unknown>): Promise<void> {
    const { session } = this;
    return session.tasks.start(kind, tables, {
      run: async (task) => {
        await work(task);
        for (const table of tables) {
          session.tasks.forgetFailures(table, kind === "refresh" ? undefined : kind);
          if (kind !== "clean") table.obstacle = null;
        }
      },
      failed: (error, workedMs) => recordFailure(session, { kind, tables, workedMs }, error),
    });
  }

  private copy(tables: readonly Export[]): Promise<unknown> {
    const group = new CopyGroup(this.session, tables);
    return Promise.all(
      tables
        .toSorted(largestFirst)
        .map((table) => this.start("copy", [table], (task) => group.copy({ table, task, attempt: copyTable }))),
    );
  }

  private async clean(tables: readonly Export[]): Promise<void> {
    await cleanUp(this.session, tables);
    if (tables.some(({ parkedBytes, isParking }) => parkedBytes > 0 && !isParking))
      throw new Error("Some parked changes lie past the stream's position.");
  }
}
