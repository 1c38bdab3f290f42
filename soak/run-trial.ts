import { setTimeout as sleep } from "node:timers/promises";
import { tableDifferences } from "../test/support/compare";
import { seededRandom } from "../test/support/seeded";
import { Violation } from "./checks";
import type { Fault } from "./faults/fault";
import { operate, type Requests } from "./operator";
import type { TrialPlan } from "./schedule";
import { PATIENCE_SECONDS, type Trial } from "./trial";

export interface Journal {
  requests: Requests;
  /** Runs `work` as the injection of `fault` and the recovery from it. */
  record(fault: Fault, work: () => Promise<void>): Promise<void>;
}

const JITTER_MS = 100;
const DDL_PER_FAULT = 0.5;

const DESTINATION_LEFTOVERS = `
  SELECT relname::text AS name FROM pg_class WHERE relkind = 'r' AND relname ~ '^(_tidemark_load_|staging_|difference_)'
  UNION ALL SELECT 'parked changes of ' || table_name FROM tidemark.parked JOIN tidemark.exports e ON e.id = export_id`;

async function expectEqual({ upstream, destination }: Trial): Promise<void> {
  const differences = await tableDifferences(
    upstream.server.url(upstream.name),
    destination.server.url(destination.name),
  );
  if (differences.length > 0) throw new Violation(`Tables differ:\n${differences.join("\n")}`);
}

/** Compares before the cutover too, since that would refresh or refuse a table that differs. */
async function expectRest(trial: Trial): Promise<void> {
  await trial.traffic.stop();
  await trial.insist("/wait", { timeout_seconds: PATIENCE_SECONDS });
  await expectEqual(trial);
  await trial.until("what the faults left behind is cleared", async () => {
    const left = [
      ...(await trial.destination.rows(DESTINATION_LEFTOVERS)),
      ...(await trial.upstream.rows("SELECT slot_name FROM pg_replication_slots WHERE temporary")),
    ];
    if (left.length > 0) throw new Error(JSON.stringify(left));
    return true;
  });
}

async function cutOver(trial: Trial, faults: Fault[], journal: Journal): Promise<void> {
  trial.traffic.start("transfers");
  const injectAll = async (): Promise<void> => {
    for (const fault of faults) await journal.record(fault, () => fault.inject(trial));
  };
  const job = async (): Promise<void> => {
    const { error } = await trial.runJob("cutover", { stop_writers: true });
    if (error) throw new Violation(`The cutover failed: ${JSON.stringify(error)}`);
  };
  await Promise.all([injectAll(), job()]);
  // The traffic goes on trying: a write that got through after the seal would show as a difference.
  await expectEqual(trial);
  if (!(await trial.destination.value("SELECT convalidated FROM pg_constraint WHERE contype = 'f'")))
    throw new Violation("The cutover left the destination without its valid foreign key");
}

async function injectUnderLoad(trial: Trial, plan: TrialPlan, journal: Journal): Promise<void> {
  const random = seededRandom(plan.seed);
  const over = new AbortController();
  const operating = operate(trial, seededRandom(plan.seed + 2), journal.requests, over.signal).catch(
    (error: unknown) => {
      trial.fail(error);
    },
  );
  try {
    for (const fault of plan.running) {
      trial.traffic.ddlAllowed += DDL_PER_FAULT;
      await sleep(random() * JITTER_MS);
      await journal.record(fault, async () => {
        await fault.inject(trial);
        await trial.settle();
      });
    }
  } finally {
    over.abort();
  }
  await operating;
}

export async function runTrial(trial: Trial, plan: TrialPlan, journal: Journal): Promise<void> {
  const { upstream, destination } = trial;
  await trial.createDatabases();
  trial.traffic.start();
  await Promise.all([
    ...plan.opening.map((fault) => journal.record(fault, () => fault.inject(trial))),
    trial.createSource(),
  ]);
  await trial.settle();
  await injectUnderLoad(trial, plan, journal);
  await expectRest(trial);
  await cutOver(trial, plan.cutover, journal);
  trial.signal.throwIfAborted();

  await trial.api("DELETE", "");
  await trial.close();
  for (const database of [upstream, destination]) await database.administer(`DROP DATABASE ${database.name} (FORCE)`);
}
