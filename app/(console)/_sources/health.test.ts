import { expect, test } from "vitest";
import type { SourceSummary } from "@/lib/domain/views/dashboard-view";
import { tallyTables } from "@/lib/domain/views/tally";
import { findingsOf, secondsLeft, verdictOf } from "./health";

const STREAMING = { status: "streaming", drift: 0, snapshot_committed: true, position: null, error: null };

function sourceWith(tables: object[], fields: object = {}) {
  return {
    status: "running",
    error: null,
    warnings: [],
    differing: [],
    offset_known: "0/10",
    lag_seconds: 0.1,
    worker: { status: "ready" },
    upstream: { replica: null },
    tables: tallyTables(tables.map((table, at) => ({ ...STREAMING, table: `t${at}`, ...table }) as never)),
    ...fields,
  } as unknown as SourceSummary;
}

const heldBy = (hint: string) => ({ status: "held", error: { code: "", message: "Why.", hint } });
const replica = (fields: object) => ({ upstream: { replica: { receiver_status: "streaming", ...fields } } });

test.each([
  ["The copy is current.", [{}, { status: "dropped", snapshot_committed: false }], {}],
  ["Current for inserts only: 1 of 2 tables is not getting updates and deletes.", [{}, { append_only: true }], {}],
  ["Catching up: 40 s behind.", [{}], { lag_seconds: 40 }],
  ["Catching up: 30.1 s behind.", [{}], replica({ replay_lag_seconds: 30 })],
  ["Not current: the standby is not following its primary.", [{}], replica({ replay_paused: true })],
  ["Not known to be current: the upstream does not answer.", [{}], { upstream: { replica: null, is_silent: true } }],
  ["Not current: the source is paused.", [{}], { status: "paused" }],
  ["1 of 2 tables is not current.", [{}, heldBy("")], {}],
  ["Copying: 1 of 2 tables is done.", [{}, { status: "pending", snapshot_committed: false }], {}],
  ["Changes arrive, but some rows differ from the upstream.", [{}], { differing: ["t0"] }],
])("the verdict “%s”", (text, tables, fields) => {
  expect(verdictOf(sourceWith(tables, fields)).text).toBe(text);
});

test("a few stopped tables are named, each with a button only where its remedy is a refresh", () => {
  const [locked, broken] = [heldBy("It goes on by itself."), heldBy("Refresh the table.")];
  expect(findingsOf(sourceWith([locked, broken])).map(({ about, remedy }) => [about, remedy])).toEqual([
    [{ table: "t0" }, undefined],
    [{ table: "t1" }, "refresh"],
  ]);
  expect(findingsOf(sourceWith([locked, locked, locked, { status: "failed" }]))).toMatchObject([
    { level: "error", about: "many", problem: { message: "4 tables are not taking changes." } },
  ]);
});

test("no time left is given for a copy that stands still or has passed its estimate", () => {
  expect([secondsLeft(100, 1000, 200), secondsLeft(100, 1000, 0), secondsLeft(1000, 1000, 200)]).toEqual([
    5,
    null,
    null,
  ]);
});
