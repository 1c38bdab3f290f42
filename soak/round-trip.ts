/** Ends a trial with a cutover through PgBouncer that has a way back, the return, and the finish. */
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { messageOf } from "../lib/domain/problem";
import type { FinishView } from "../lib/domain/views/move-view";
import type { PoolTarget, TestPgBouncer } from "../test/support/pgbouncer";
import { Checks, expectEqual, expectKeyAndTrigger, Violation } from "./checks";
import { OWNER, type Database } from "./database";
import type { Fault } from "./faults/fault";
import { PATIENCE_SECONDS, type Trial } from "./trial";

/** Below the 120 s after which PgBouncer fails a waiting client, and far above a restart on a loaded machine. */
const PAUSE_SECONDS_MAX = 100;
const PROBE_GAP_MS = 200;
const LEGS = 3;

const TRACES = `SELECT slot_name::text AS name FROM pg_replication_slots WHERE database = current_database()
  UNION ALL SELECT pubname FROM pg_publication UNION ALL SELECT nspname FROM pg_namespace WHERE nspname = 'tidemark'`;

const NOT_THERE_ONCE = `SELECT ticket, count(number)::int AS times FROM unnest($1::int[]) ticket
  LEFT JOIN bank.entries USING (ticket) GROUP BY ticket HAVING count(number) <> 1 LIMIT 10`;

function ignore(): void {
  // A query that is under way fails with the same error.
}

/** Tidemark knows a database by its proxy's address, so PgBouncer has to lead there too. */
function targetOf({ proxy, name }: Database): PoolTarget {
  return { port: proxy.port, database: name };
}

async function takesWrites(session: pg.Client): Promise<boolean> {
  const answer = await session.query<{ transaction_read_only: string }>("SHOW transaction_read_only").catch(() => null);
  return answer?.rows[0]?.transaction_read_only === "off";
}

export class RoundTrip {
  private readonly pgbouncer: TestPgBouncer;
  private hasSwitched = false;

  constructor(
    private readonly trial: Trial,
    private readonly inject: (faults: Fault[]) => Promise<unknown>,
  ) {
    this.pgbouncer = trial.stage.pooler.pgbouncer;
  }

  async run(there: Fault[], back: Fault[]): Promise<void> {
    const { trial, pgbouncer } = this;
    const { upstream, destination, traffic } = trial;
    await pgbouncer.edit(targetOf(upstream));
    await pgbouncer.command("RELOAD");
    const pool = new pg.Pool({ connectionString: pgbouncer.url() }).on("error", ignore);
    // What came before has met crashes of its server.
    traffic.acknowledged.length = 0;
    // These go past PgBouncer and keep trying: one that got through at the wrong time would be missing somewhere.
    traffic.start("transfers");
    traffic.startThrough(pool, (error) => {
      trial.fail(new Violation(`A transfer through PgBouncer failed: ${messageOf(error)}`));
    });
    const over = new AbortController();
    const probing = this.probeUntil(AbortSignal.any([over.signal, trial.signal])).catch((error: unknown) => {
      trial.fail(error);
    });

    await this.cutOver(trial.name, upstream, destination, there);
    const lastLeg = await this.goBack(back);
    await traffic.stop();
    over.abort();
    await Promise.all([probing, pool.end()]);
    await this.expectEachTransferOnce(lastLeg);
    await this.finish();
  }

  private async goBack(faults: Fault[]): Promise<string> {
    const { trial } = this;
    const { upstream, destination, reverseName } = trial;
    await this.awaitTransfer(destination, upstream);
    await this.expectNoAlarm(trial.name);
    await trial.checks.stop();
    const checks = new Checks(
      {
        upstream: destination,
        destination: upstream,
        view: () => trial.view(reverseName),
        fail: trial.fail.bind(trial),
      },
      trial.readings,
    );
    return this.cutOver(reverseName, destination, upstream, faults).finally(() => checks.stop());
  }

  /** Gives the name of the reverse source. The return has one too, which lets the two databases end equal. */
  private async cutOver(source: string, from: Database, to: Database, faults: Fault[]): Promise<string> {
    await this.pgbouncer.edit(targetOf(to));
    const [, reverse] = await Promise.all([this.inject(faults), this.askUntilDone(source, from, faults.length)]);
    this.hasSwitched = true;
    await this.awaitResumed(to);
    await expectKeyAndTrigger(to);
    return reverse;
  }

  private async askUntilDone(source: string, from: Database, blows: number): Promise<string> {
    const { trial } = this;
    const consoleUrl = new URL(`${this.pgbouncer.consoleUrl}?sslmode=disable`);
    consoleUrl.port = String(trial.stage.pooler.proxy.port);
    const request = {
      reverse: true,
      pgbouncer: { urls: [consoleUrl.href], database: "shop" },
      pause_seconds_max: PAUSE_SECONDS_MAX,
    };
    for (let givenUp = 0; ; givenUp++) {
      const { error, result } = await trial.runJob("cutover", request, source);
      if (!error && result?.safe_to_switch && result.reverse_source) return result.reverse_source;
      // Each blow excuses one cutover that gives up, and none excuses a failure after the seal.
      if (!error || result?.offset || givenUp >= blows)
        throw new Violation(`The cutover of ${source} failed: ${JSON.stringify(error ?? result)}`);
      console.log(`       The cutover gave up: ${error.message}`);
      await this.awaitResumed(from);
    }
  }

  private async awaitResumed(writable: Database): Promise<void> {
    await this.trial.until(`PgBouncer is resumed, and leads to ${writable.name}`, async () => {
      const state = await this.pgbouncer.state();
      if (state.isPaused || state.database !== writable.name) throw new Error(JSON.stringify(state));
      return true;
    });
    await this.awaitTransfer(writable, writable);
  }

  /** Waits until `to` has a transfer that `from` has yet to take. */
  private async awaitTransfer(from: Database, to: Database): Promise<void> {
    const count = (database: Database): Promise<number | undefined> =>
      database.value("SELECT transfers FROM bank.tally");
    const now = await this.trial.until(`${from.name} answers`, () => count(from));
    await this.trial.until(`a transfer reaches ${to.name}`, async () => ((await count(to)) ?? 0) > now);
  }

  private async probeUntil(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const sessions = [this.trial.upstream, this.trial.destination].map(({ server, name }) =>
        new pg.Client(server.url(name, OWNER)).on("error", ignore),
      );
      // Tidemark may end a session as it begins.
      const logins = await Promise.allSettled(sessions.map((session) => session.connect()));
      const isSplit = logins.every(({ status }) => status === "fulfilled") && (await this.areBothWritable(sessions));
      await Promise.all(sessions.map((session) => session.end()));
      if (isSplit) throw new Violation("Both databases took writes");
      await sleep(PROBE_GAP_MS);
    }
  }

  /**
   * A session keeps the setting that it began with. So two that may write, and were both open at some moment, prove it. The
   * destination may take writes as long as the first cutover has not touched PgBouncer.
   */
  private async areBothWritable(sessions: pg.Client[]): Promise<boolean> {
    if (!this.hasSwitched) {
      const { isPaused, database } = await this.pgbouncer.state();
      if (!isPaused && database === this.trial.upstream.name) return false;
    }
    return (await Promise.all(sessions.map(takesWrites))).every(Boolean);
  }

  private async expectNoAlarm(source: string): Promise<void> {
    const alarm = (await this.trial.view(source)).warnings.find(({ code }) => code === "upstream_written");
    if (alarm) throw new Violation(`${source} raised an alarm: ${alarm.message}`);
  }

  private async expectEachTransferOnce(lastLeg: string): Promise<void> {
    const { trial } = this;
    const { upstream, destination, traffic } = trial;
    await trial.until(`${lastLeg} catches up`, () =>
      trial.api("POST", "/wait", { timeout_seconds: PATIENCE_SECONDS }, lastLeg),
    );
    await expectEqual(upstream, destination);
    const wrong = await upstream.rows(NOT_THERE_ONCE, [traffic.acknowledged]);
    if (wrong.length > 0) throw new Violation(`Acknowledged transfers were lost or repeated: ${JSON.stringify(wrong)}`);
    await this.expectNoAlarm(trial.reverseName);
  }

  private async finish(): Promise<void> {
    const { trial } = this;
    const { upstream, destination } = trial;
    const { deleted, left } = await trial.api<FinishView>("POST", "/finish", {});
    const traces = [...left, ...(await upstream.rows(TRACES)), ...(await destination.rows(TRACES))];
    if (deleted.length !== LEGS || traces.length > 0)
      throw new Violation(`Finishing deleted ${deleted.join(", ")}, and left ${JSON.stringify(traces)}`);
    for (const database of [upstream, destination]) await expectKeyAndTrigger(database);
  }
}
