import { setTimeout as sleep } from "node:timers/promises";
import { seededRandom } from "../test/support/seeded";
import { expectEqual, expectKeyAndTrigger, Violation } from "./checks";
import type { Fault } from "./faults/fault";
import { operate, type Requests } from "./operator";
import { RoundTrip } from "./round-trip";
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

/** Compares before the cutover too, since that would refresh or refuse a table that differs. */
async function expectRest(trial: Trial): Promise<void> {
  await trial.traffic.stop();
  await trial.insist("/wait", { timeout_seconds: PATIENCE_SECONDS });
  await expectEqual(trial.upstream, trial.destination);
  await trial.until("what the faults left behind is cleared", async () => {
    const left = [
      ...(await trial.destination.rows(DESTINATION_LEFTOVERS)),
      ...(await trial.upstream.rows("SELECT slot_name FROM pg_replication_slots WHERE temporary")),
    ];
    if (left.length > 0) throw new Error(JSON.stringify(left));
    return true;
  });
}

async function cutOver(trial: Trial, inject: () => Promise<unknown>): Promise<void> {
  trial.traffic.start("transfers");
  const job = async (): Promise<void> => {
    const { error } = await trial.runJob("cutover", { stop_writers: true });
    if (error) throw new Violation(`The cutover failed: ${JSON.stringify(error)}`);
  };
  await Promise.all([inject(), job()]);
  // The traffic goes on trying: a write that got through after the seal would show as a difference.
  await expectEqual(trial.upstream, trial.destination);
  await expectKeyAndTrigger(trial.destination);
  await trial.api("DELETE", "");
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
  // Their traps are all set beforehand, so the worker cannot pass one while another is dealt with.
  const injectAll = (faults: Fault[]): Promise<unknown> =>
    Promise.all(faults.map((fault) => journal.record(fault, () => fault.inject(trial))));
  await trial.createDatabases();
  trial.traffic.start();
  await Promise.all([injectAll(plan.opening), trial.createSource()]);
  await trial.settle();
  await injectUnderLoad(trial, plan, journal);
  await expectRest(trial);
  const { cutover, back } = plan;
  if (back) await new RoundTrip(trial, injectAll).run(cutover, back);
  else await cutOver(trial, () => injectAll(cutover));
  trial.signal.throwIfAborted();

  await trial.close();
  for (const database of [upstream, destination]) await database.drop();
}
