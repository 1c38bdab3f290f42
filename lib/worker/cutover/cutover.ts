/**
 * One run of a cutover job.
 *
 * It has one point of no return, the seal. Before it replication goes on, and a cutover that fails or is cancelled lets
 * the writers back in. The seal comes only once every table holds the upstream's last commit and no later write has
 * been seen. It is stored before the destination gets anything that replication could not live with, and a worker that
 * finds it stored starts no session. Every step may be repeated, so after a crash the job goes on from its checklist:
 * the long steps that are done stay done, and those whose findings must be fresh run again.
 */
import { sealSource } from "../../destination/seal";
import { advanceSequencesPastColumns, releaseSequences } from "../../destination/sequences";
import { openWriter } from "../../destination/writer";
import { CUTOVER_STEPS, type CutoverStepName } from "../../domain/cutover";
import type { OpenJob } from "../../domain/job";
import { formatLsn } from "../../domain/lsn";
import { workerApplicationName } from "../../domain/names";
import { messageOf, type Problem } from "../../domain/problem";
import { Connection } from "../../postgres/connection";
import { Pool } from "../../postgres/pool";
import { endSessionsOf } from "../../postgres/sessions";
import { connectionError, judgeTableError } from "../errors";
import type { JobHost } from "../job-host";
import { syncSequencesNow } from "../sequences/sync";
import type { Session } from "../session";
import { liveExports } from "../verify/settle";
import { describeVerification, verifyTables } from "../verify/verify-job";
import { Blocked, Checklist } from "./checklist";
import { advanceOtherSequences, appendOnlyTables, catchUp, catchUpWithCatalog, refreshNow } from "./last-rows";
import { drainParked, listShortfalls } from "./lost-upstream";
import { SchemaMover } from "./schema-mover";
import {
  checkMayStopWriters,
  describeWriters,
  letWritersBack,
  readWriters,
  stopWriters,
  watchWriters,
  writesGoOn,
} from "./writers";

const ATTEMPTS_MAX = 8;
/** Few, since the upstream's writers are waiting. */
const PAUSED_ATTEMPTS_MAX = 3;
/** Many, since there is no way back. */
const SEALED_ATTEMPTS_MAX = 100;

export class Cutover {
  private readonly list: Checklist;
  private readonly schema: SchemaMover;
  private readonly applicationName: string;
  private readonly destinations = new Pool(() => this.openDestination());

  private constructor(
    private readonly host: JobHost,
    private readonly job: OpenJob<"cutover">,
    /** Also aborts when the job is cancelled, and so counts only until the seal. */
    private readonly signal: AbortSignal,
  ) {
    this.list = new Checklist(host, job);
    this.schema = new SchemaMover(host, this.list);
    // A session ends the connections that have the worker's own name.
    this.applicationName = `${workerApplicationName(host.worker.assignment.id)} cutover`;
  }

  static async run(host: JobHost, job: OpenJob<"cutover">, signal: AbortSignal): Promise<void> {
    await new Cutover(host, job, signal).run();
  }

  private async run(): Promise<void> {
    const { host, list } = this;
    let isSealed = host.worker.assignment.cutoverStage !== null;
    try {
      if (!isSealed) await this.checkBeforehand();
      if (this.job.request.rehearse) await this.endRehearsal();
      else {
        if (!isSealed) await this.reachSeal();
        isSealed = true;
        await this.finish();
      }
      await list.succeed();
    } catch (error) {
      host.signal.throwIfAborted();
      const { problem } = judgeTableError(!isSealed && this.signal.aborted ? this.signal.reason : error);
      const hint = "Replication has ended. Remove the cause and start the cutover again: it goes on from here.";
      await list.fail(isSealed ? { ...problem, hint } : await this.backOut(problem));
    }
  }

  private async backOut(problem: Problem): Promise<Problem> {
    if (this.job.request.rehearse || this.list.statusOf("stop_writers") === "pending" || !this.job.request.stop_writers)
      return problem;
    const outcome = await letWritersBack(this.host).then(
      (wereStopped) => (wereStopped ? " The upstream takes writes again." : ""),
      (error: unknown) =>
        ` The upstream is still read-only (${messageOf(error)}): allow its writes again once it can be reached.`,
    );
    return { ...problem, message: problem.message + outcome };
  }

  private async openDestination(): Promise<Connection> {
    const { applicationName, host } = this;
    try {
      const destination = await Connection.open(host.worker.assignment.definition.destination_url, {
        applicationName,
        signal: host.signal,
      });
      await destination.execute(
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
      );
      // One is in use at a time, so any other is a predecessor's.
      await endSessionsOf(destination, applicationName);
      return destination;
    } catch (error) {
      throw connectionError("destination", error);
    }
  }

  private inSession(work: (session: Session, signal: AbortSignal) => Promise<string>): () => Promise<string> {
    return () => this.host.withSession(this.signal, work);
  }

  /** A step that is done once. A rehearsal goes on past one that is blocked, to find all that is in the way. */
  private async once(step: CutoverStepName, work: () => Promise<string>): Promise<void> {
    const { list, signal } = this;
    if (list.statusOf(step) === "done") return;
    try {
      await list.step(step, () => list.persevere(ATTEMPTS_MAX, signal, work));
    } catch (error) {
      if (!this.job.request.rehearse || !(error instanceof Blocked)) throw error;
      list.block(error.problem);
    }
  }

  private async checkBeforehand(): Promise<void> {
    if (this.job.request.upstream_lost) {
      this.list.skip(["writers", "verify", "stop_writers"], "The upstream is lost.");
      await this.once("inspect", () => this.inspectAlone());
      return;
    }
    await this.once(
      "inspect",
      this.inSession((session, signal) => this.inspect(session, signal)),
    );
    await this.once(
      "writers",
      this.inSession((session, signal) => this.findWriters(session, signal)),
    );
    await this.once(
      "verify",
      this.inSession((session, signal) => this.verify(session, signal)),
    );
  }

  private async inspect(session: Session, signal: AbortSignal): Promise<string> {
    await catchUpWithCatalog(this.host, session, signal);
    await this.destinations.use(signal, async (destination) => {
      await this.schema.read(session, destination, signal);
      await this.schema.check(destination, signal);
    });
    return `Tables streaming: ${liveExports(session).length}. Things not carried: ${this.list.result.not_carried.length}.`;
  }

  private async inspectAlone(): Promise<string> {
    await this.destinations.use(this.signal, async (destination) => {
      this.list.notCarried(await listShortfalls(destination, this.host.worker.assignment.id, false));
      await this.schema.check(destination, this.signal);
    });
    const { readAt } = await this.schema.upstreamSchema();
    return readAt ? `Going by the upstream's schema as it was read at ${readAt}.` : "Going by the destination alone.";
  }

  private async findWriters(session: Session, signal: AbortSignal): Promise<string> {
    const { result } = this.list;
    const { counters } = session.worker;
    await catchUp(session, signal);
    const [changesBefore, startedAt] = [counters.updates_staged, new Date().toISOString()];
    result.writers = await watchWriters(session, signal);
    await catchUp(session, signal);
    const isQuiet = result.writers.length === 0 && counters.updates_staged === changesBefore;
    if (this.job.request.stop_writers) await checkMayStopWriters(session, signal);
    else if (!isQuiet) throw writesGoOn(result.writers, false);
    else if (!result.rehearsal) result.pause_started_at = startedAt;
    if (isQuiet) return "Nobody is writing.";
    return `Writes go on${result.writers.length > 0 ? `, by ${describeWriters(result.writers)}` : ""}. The pause will stop them.`;
  }

  private async verify(session: Session, signal: AbortSignal): Promise<string> {
    if (!this.job.request.rehearse)
      await refreshNow(
        session,
        appendOnlyTables(session).filter(({ looksStale }) => looksStale),
        signal,
      );
    const result = await verifyTables(session, null, { signal, onPhase: () => undefined });
    await this.list.save({ verifications: result.tables });
    const kept = new Set(liveExports(session).flatMap(({ name, record }) => (record.kept ? name : [])));
    const differing = result.tables.filter(({ equal }) => equal !== true);
    this.list.notCarried(
      differing
        .filter(({ table }) => kept.has(table))
        .map(({ table }) => ({
          code: "kept_rows",
          message: `${table} streams on top of rows that were kept, and differs from the upstream.`,
          sql: null,
        })),
    );
    const inTheWay = differing.filter(
      ({ table, equal, append_only }) => equal === null || !(append_only || kept.has(table)),
    );
    if (inTheWay.length === 0) return describeVerification(result);
    throw new Blocked({
      code: "tables_differ",
      message: describeVerification({ equal: false, tables: inTheWay }),
      hint: "Refresh these tables, then start again.",
    });
  }

  private async endRehearsal(): Promise<void> {
    const { list, signal } = this;
    if (list.statusOf("inspect") === "done") {
      const plan = await this.destinations.use(signal, (destination) => this.schema.plan(destination, signal));
      list.skip(["prepare_schema"], `Statements that would run: ${plan.early.length}.`);
      list.skip(["finish_schema"], `Statements that would run: ${plan.paused.length}.`);
    }
    list.skip(CUTOVER_STEPS, "Not in a rehearsal.");
    list.result.ready = list.result.steps.every(({ status }) => status !== "blocked");
  }

  private async reachSeal(): Promise<void> {
    const { host, list, signal } = this;
    await this.once("prepare_schema", async () => {
      const count = await this.destinations.use(signal, (destination) => this.schema.prepare(destination, signal));
      return `Statements run: ${count}.`;
    });
    if (!this.job.request.upstream_lost)
      await list.persevere(PAUSED_ATTEMPTS_MAX, signal, () =>
        host.withSession(signal, (session, attempt) => this.pauseAndDrain(session, attempt)),
      );
    signal.throwIfAborted();
    await host.replication.end();
    await list.save({ stage: "sealed" });
  }

  private async pauseAndDrain(session: Session, signal: AbortSignal): Promise<void> {
    const { host, list } = this;
    const { counters } = session.worker;
    const { stop_writers } = this.job.request;
    const refuseWriters = async (hasNewChanges: boolean): Promise<void> => {
      const writers = await readWriters(session, signal);
      if (writers.length > 0 || hasNewChanges) throw writesGoOn(writers, stop_writers);
    };
    if (!stop_writers) list.skip(["stop_writers"], "Not asked for.");
    else
      await list.step("stop_writers", async () => {
        // Whatever can be waited for now does not lengthen the pause.
        await catchUp(session, signal);
        await this.followSchema(session, signal);
        list.result.pause_started_at ??= new Date().toISOString();
        await list.save();
        await stopWriters(host, session, signal);
        return "The upstream is read-only, and its sessions were ended.";
      });

    await list.begin("drain");
    await refuseWriters(false);
    await catchUpWithCatalog(host, session, signal);
    const changesDrained = counters.updates_staged;
    const appendOnly = appendOnlyTables(session);
    await Promise.all([refreshNow(session, appendOnly, signal), this.followSchema(session, signal)]);
    list.mark(
      "drain",
      "done",
      `Every table holds the last commit. Append-only tables refreshed: ${appendOnly.length}.`,
    );

    await list.begin("sequences");
    await syncSequencesNow(session);
    await this.destinations.use(signal, async (destination) => {
      const { carried } = await this.schema.plan(destination, signal);
      list.notCarried(await advanceOtherSequences(session, destination, carried, signal));
    });
    // Writers first: one that commits after this look is then seen by the stream.
    await refuseWriters(false);
    await catchUp(session, signal);
    await refuseWriters(counters.updates_staged !== changesDrained);
  }

  /** The upstream may have run DDL since its schema was read. */
  private async followSchema(session: Session, signal: AbortSignal): Promise<void> {
    const isCurrent = await this.schema.isCurrent(session);
    await this.destinations.use(signal, async (destination) => {
      if (!isCurrent) await this.schema.read(session, destination, signal);
      if (!isCurrent) await this.schema.check(destination, signal);
      await this.schema.prepare(destination, signal);
    });
  }

  private async finish(): Promise<void> {
    const { host, list } = this;
    const { signal } = host;
    const step = (name: CutoverStepName, work: (destination: Connection) => Promise<string>): Promise<void> =>
      list.step(name, () => list.persevere(SEALED_ATTEMPTS_MAX, signal, () => this.destinations.use(signal, work)));

    if (host.worker.assignment.cutoverStage !== "complete") {
      if (this.job.request.upstream_lost) await step("drain", (destination) => this.drainAlone(destination));
      list.skip(CUTOVER_STEPS.slice(0, CUTOVER_STEPS.indexOf("sequences")), "An earlier job did this.");
      await step("sequences", (destination) => this.releaseSequences(destination));
      await step(
        "finish_schema",
        async (destination) => `Statements run: ${await this.schema.finish(destination, signal)}.`,
      );
      await this.announce();
    }
    await step("validate", async (destination) => {
      const { valid, invalid } = await this.schema.validate(destination, signal);
      return `Validated: ${valid}.${invalid > 0 ? ` Left NOT VALID, and listed below: ${invalid}.` : ""}`;
    });
  }

  private async drainAlone(destination: Connection): Promise<string> {
    const { worker, signal } = this.host;
    const { id, definition } = worker.assignment;
    await endSessionsOf(destination, workerApplicationName(id));
    const writer = await openWriter(definition.destination_url, { applicationName: workerApplicationName(id), signal });
    const changes = await drainParked(worker, writer).finally(() => writer.close());
    this.list.notCarried(await listShortfalls(destination, id, true));
    return `Parked changes applied: ${changes}.`;
  }

  private async releaseSequences(destination: Connection): Promise<string> {
    const { id } = this.host.worker.assignment;
    const offset = formatLsn(await sealSource(destination, id));
    this.list.result.offset = offset;
    const moved = this.job.request.upstream_lost ? await advanceSequencesPastColumns(destination, id) : null;
    const released = await releaseSequences(destination, id);
    return `${moved ? `Moved past their columns' values: ${moved.length}.` : "Set to the upstream's positions."} Unlocked: ${released}.`;
  }

  private async announce(): Promise<void> {
    const { result } = this.list;
    result.safe_to_switch = true;
    result.pause_seconds =
      result.pause_started_at === null ? null : (Date.now() - Date.parse(result.pause_started_at)) / 1000;
    const pause = result.pause_seconds === null ? "" : ` Writes were paused for ${result.pause_seconds.toFixed(1)} s.`;
    await this.list.save({
      stage: "complete",
      state: { offset: result.offset },
      events: [{ level: "info", code: "cut_over", message: `Safe to switch to the destination.${pause}` }],
    });
  }
}
