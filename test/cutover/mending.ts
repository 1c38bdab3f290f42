/** Does what a cutover's list says, as a user would. */
import { expect } from "vitest";
import type { CutoverRequest, ListedNotCarried } from "../../lib/domain/jobs/cutover";
import type { JobView } from "../../lib/domain/views/view";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { updateSource } from "../../lib/operations/sources/update-source";
import { waitForSource } from "../../lib/operations/sources/wait-for-source";
import { addTables } from "../../lib/operations/tables/add-tables";
import { approveSchemaChange } from "../../lib/operations/tables/approve-schema-change";
import type { Pair } from "../support/rig";

export type Job = JobView<"cutover">;

export async function cutOver(pair: Pair, request: Partial<CutoverRequest> = {}): Promise<Job> {
  const { id } = await cutOverSource(pair.store, pair.name, { stop_writers: !request.upstream_lost, ...request });
  return (await pair.jobEnd(id)) as Job;
}

export const blockers = (job: Job) => job.result!.not_carried.filter(({ blocks }) => blocks);
export const codesOf = (items: { code: string }[]) => items.map(({ code }) => code).sort();

export function expectSafe(job: Job) {
  expect(job, JSON.stringify(job, null, 1)).toMatchObject({ status: "succeeded", result: { safe_to_switch: true } });
  expect(blockers(job)).toEqual([]);
}

/** Sends the request of an item's remedy, and waits for what that has started. */
export async function follow(pair: Pair, { remedy }: ListedNotCarried): Promise<JobView | undefined> {
  const { store, name } = pair;
  const { method, path, body } = remedy!.request!;
  const route = `${method} ${path.replace(`/api/v1/sources/${name}`, "")}`.trim();
  const job = { "POST /cutover": cutOverSource, "POST /refresh": refreshTables }[route];
  if (job) return pair.jobEnd((await job(store, name, body)).id);
  const change = {
    "POST /tables/add": addTables,
    "POST /schema-changes/approve": approveSchemaChange,
    "POST /wait": waitForSource,
    PATCH: updateSource,
  };
  await change[route]!(store, name, body);
}

/** Rehearses, and runs the SQL of each item that blocks where it says, as a superuser. Gives those items. */
export async function mend(pair: Pair, codes: string[]): Promise<ListedNotCarried[]> {
  const job = await cutOver(pair, { rehearse: true });
  const items = blockers(job);
  expect(codesOf(items), JSON.stringify(job, null, 1)).toEqual(codes);
  expect(job.result!.ready).toBe(false);
  for (const { sql, remedy } of items)
    if (sql) await (sql.startsWith("-- Run this on the upstream") ? pair.up : pair.down).query(sql);
    else expect(remedy).toBeDefined();
  return items;
}
