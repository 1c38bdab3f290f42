/**
 * What the cutover of a reverse source puts back by itself. Like any cutover it installs the keys, checks and row security
 * that its upstream has now. That leaves the disabled triggers and rules, and the keys that were never carried.
 * Where the upstream was lost before its schema was read, it leaves all.
 */
import {
  forgetLifted,
  readLifted,
  restoreLifted,
  type Lifted,
  type Unrestored,
} from "../../../../destination/way-back/lifted";
import type { NotCarried } from "../../../../domain/jobs/cutover";
import { isReverse } from "../../../../domain/source/move";
import type { Connection } from "../../../../postgres/connection";
import { markOf } from "../../../../schema/dump/plan-types";
import type { CutoverRun } from "../cutover-run";

async function readOwnShare(run: CutoverRun, destination: Connection): Promise<Lifted[]> {
  const { host } = run;
  if (!(await run.schema.upstreamSchema()).readAt) return readLifted(destination, host.worker.assignment.id);
  const prefix = markOf({ label: "" });
  const marks = Object.keys(await host.ask((link) => link.readMadeMarks()));
  const keys = marks.flatMap((mark) => (mark.startsWith(`${prefix}FK CONSTRAINT `) ? mark.slice(prefix.length) : []));
  return readLifted(destination, host.worker.assignment.id, keys);
}

function noteOf({ label, reason, sql, isOnlyUnvalidated }: Unrestored): NotCarried {
  return {
    code: isOnlyUnvalidated ? "not_validated" : "rejected",
    message: `The destination could not put back ${label}: ${reason}.`,
    sql,
  };
}

export async function restoreForReturn(run: CutoverRun, destination: Connection): Promise<NotCarried[]> {
  if (!isReverse(run.host.worker.assignment.move)) return [];
  return (await restoreLifted(destination, await readOwnShare(run, destination), ["restore"])).map(noteOf);
}

export async function validateUncarried(run: CutoverRun, destination: Connection): Promise<NotCarried[]> {
  if (!isReverse(run.host.worker.assignment.move)) return [];
  const keys = (await readOwnShare(run, destination)).filter(({ isThere }) => isThere);
  const failures = await restoreLifted(destination, keys, ["validate"]);
  await forgetLifted(destination, run.host.worker.assignment.id);
  return failures.map(noteOf);
}
