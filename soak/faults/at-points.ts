import { setTimeout as sleep } from "node:timers/promises";
import { SQLSTATE } from "../../lib/postgres/sqlstate";
import { Violation } from "../checks";
import {
  APPLY_FENCE,
  CUTOVER_POINTS,
  MOVE_POINTS,
  OPENING_POINTS,
  RETURN_POINTS,
  RUNNING_POINTS,
  type Point,
} from "../points";
import type { Link } from "../proxy";
import type { Trial } from "../trial";
import { OFTEN, RARELY, SOMETIMES, type Fault } from "./fault";

/** What follows once a connection has stopped at a point. A cut after a COMMIT is the loss of its reply. */
const BLOWS = {
  kill: (trial: Trial, _: Link, { isReverse }: Point): Promise<void> =>
    trial.killWorker(isReverse ? trial.reverseName : trial.name),
  cut: (): Promise<void> => Promise.resolve(),
  silence: (trial: Trial, link: Link): Promise<void> => trial.awaiting("the silence is noticed", link.abandoned),
};

const PROVOKE_AGAIN_MS = 20_000;

/** Other work may lead the worker past a point, as when a verification has a table out of the stream while it is locked. */
async function provokeUntil(hitting: Promise<void>, trial: Trial, { provoke }: Point): Promise<void> {
  if (!provoke) return;
  const hasHit = hitting.then(() => true);
  hasHit.catch(() => undefined);
  do await provoke(trial);
  while (!(await Promise.race([hasHit, sleep(PROVOKE_AGAIN_MS, false, { ref: false })])));
}

function strike(blow: keyof typeof BLOWS, point: Point, weight: number): Fault {
  return {
    name: `${blow}@${point.name}`,
    weight,
    async inject(trial) {
      const hit = async (): Promise<void> => {
        const { proxy } = point.side === "pooler" ? trial.stage.pooler : trial[point.side];
        const link = await trial.awaiting(`the worker reaches ${point.name}`, proxy.trap(point));
        await BLOWS[blow](trial, link, point);
        link.cut();
      };
      const hitting = hit();
      await Promise.all([hitting, provokeUntil(hitting, trial, point)]);
    },
  };
}

function killOrCut(point: Point): Fault[] {
  // A point that the stream passes by itself is quick to reach.
  const [kills, cuts] = point.provoke ? [SOMETIMES / 2, SOMETIMES / 2] : [OFTEN, 3 * OFTEN];
  return [strike("kill", point, kills), strike("cut", point, cuts)];
}

const HOLDS_RECORDS_SQL = `SELECT count(*) > 0 FROM pg_locks JOIN pg_stat_activity USING (pid) JOIN pg_class c ON c.oid = relation
  WHERE application_name = 'straggler' AND datname = current_database()
    AND relnamespace = 'tidemark'::regnamespace AND mode <> 'AccessShareLock'`;

/** Stops a session before its fence, and renames it. One that has locked Tidemark's own records would let no successor commit. */
async function hideCommit(trial: Trial): Promise<Link> {
  const { destination } = trial;
  return trial.until("the worker is about to commit rows alone", async () => {
    const link = await trial.awaiting("the worker is about to commit", destination.proxy.trap(APPLY_FENCE));
    await link.inject("SET application_name = 'straggler'");
    if (!(await destination.value<boolean>(HOLDS_RECORDS_SQL))) return link;
    link.cut();
    // Tables that are catching up would offer the same transaction again.
    await trial.settle();
    return null;
  });
}

/**
 * A COMMIT that the network delivers after its worker was replaced, on a session that the successor could not find to end
 * it. Nothing but the fence stands in its way.
 */
async function commitLate(trial: Trial): Promise<void> {
  const { destination } = trial;
  const link = await hideCommit(trial);
  const position = "SELECT position FROM tidemark.sources";
  const before = await trial.until("the destination answers", () => destination.value(position));
  await trial.killWorker();
  await trial.until("the successor commits", async () => (await destination.value(position)) !== before);
  await link.deliverWithheld();
  link.cut();
  // The fence may have to wait too long for the successor's own transaction.
  if (link.errorCode === SQLSTATE.fenced || link.errorCode === SQLSTATE.lockNotAvailable) return;
  if (link.errorCode !== null) throw new Error(`The late commit never met the fence: ${link.errorCode}`);
  // The running checks get the time to show the harm.
  await trial.settle();
  throw new Violation("A replaced worker's commit got through");
}

const lateCommit: Fault = {
  name: "late_commit",
  weight: SOMETIMES,
  // A withheld write to a table that is dropped meanwhile would fail before it met the fence.
  inject: (trial) => trial.tableChoice.runExclusive(() => commitLate(trial)),
};

const SILENCED = ["apply.before_commit", "apply.after_commit", "snapshot.copying", "snapshot.slot_made"];

export const POINT_FAULTS: Fault[] = [
  ...RUNNING_POINTS.flatMap(killOrCut),
  ...RUNNING_POINTS.filter(({ name }) => SILENCED.includes(name)).map((point) => strike("silence", point, RARELY)),
  lateCommit,
];

export const OPENING_FAULTS: Fault[] = OPENING_POINTS.flatMap(killOrCut);

/** For each point in turn, its kill and its cut. */
export const CUTOVER_FAULTS: Fault[][] = CUTOVER_POINTS.map(killOrCut);
export const MOVE_FAULTS: Fault[][] = MOVE_POINTS.map(killOrCut);
export const RETURN_FAULTS: Fault[][] = RETURN_POINTS.map(killOrCut);
