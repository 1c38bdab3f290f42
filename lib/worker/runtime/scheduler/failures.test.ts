import { expect, test, vi } from "vitest";
import { TableFailure } from "../../../destination/apply/apply-changes";
import { TransientError } from "../../../domain/problem";
import { Export, zeroCounters } from "../../ledger/export";
import { TaskRunner } from "../../ledger/task-runner";
import { recordFailure } from "./failures";

function session() {
  const tables = ["a", "b"].map(
    (name) =>
      new Export(
        { chosenAs: { sqlName: name }, table: { schema: "public", name }, state: { name: "pending" } } as any,
        zeroCounters(),
      ),
  );
  const stored: unknown[] = [];
  const scope: any = {
    tasks: new TaskRunner({} as any),
    worker: { log: { error: vi.fn() } },
    connections: { writers: { use: (_: unknown, work: any) => work() } },
    ledger: { takes: () => true, update: (_: unknown, decide: any) => stored.push(...decide().events) },
  };
  const fail = (error: unknown) => recordFailure(scope, { kind: "refresh", tables, workedMs: 0 }, error);
  return { tables, stored, scope, fail, retries: () => tables.map((table) => scope.tasks.retryAtMs(table, "refresh")) };
}

test("a bug is logged and shown at once, for its own table, and its third time is the last", async () => {
  const { tables, stored, scope, fail, retries } = session();
  const bug = new TableFailure(tables[1], new TypeError("x is undefined"));
  await fail(bug);
  expect(stored).toMatchObject([[tables[1], { type: "failed", problem: { code: "internal_error" } }]]);
  await fail(bug);
  expect(retries()[1]).toBeLessThan(Infinity);
  await fail(bug);
  expect(retries()).toEqual([0, Infinity]);
  expect(scope.worker.log.error).toHaveBeenCalledTimes(3);
});

test("what should pass is a warning until it has happened five times, and is tried again for good", async () => {
  const { tables, stored, fail, retries } = session();
  const passing = new TransientError({ code: "conflict", message: "busy", hint: "" });
  for (let count = 1; count < 5; count++) await fail(passing);
  expect([stored, tables[0]?.obstacle?.message]).toEqual([[], "The refresh did not finish: busy"]);
  await fail(passing);
  expect(stored).toHaveLength(2);
  expect(Math.max(...retries())).toBeLessThan(Infinity);
});
