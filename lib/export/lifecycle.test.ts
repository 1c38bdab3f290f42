import { expect, test } from "vitest";
import { fc } from "../../test/support/properties";
import type { Problem } from "../domain/problem";
import type { ExportEvent } from "./events";
import { transition } from "./lifecycle";
import { baselineFrom, newRecord, type Baseline, type ExportRecord } from "./record";
import { gapOf, offsetOf, planOf, type Gap, type Plan } from "./states";
import { isBehind, isDueForRefresh, parksChanges, problemOf, statusOf } from "./status";

const problem = (n: number): Problem => ({ code: "table_error", message: `problem ${n % 3}`, hint: "" });
const gap = (n: number): Gap => ({
  cause: (["missed", "overflow", "own_step", "loop"] as const)[n % 4]!,
  problem: problem(n),
});
const plan = (n: number): Plan => ({
  table: "public.t",
  changes: ["It changed."],
  ddl: [`statement ${n % 3}`],
  refreshReason: n % 2 ? "it must" : null,
  shapeKey: "",
  key: "",
});

function baseline(n = 0): Baseline {
  const prerequisites = [{ kind: "schema", name: `schema ${n % 3}` }];
  const definition: any = { schema: "public", name: `t${n % 2}`, columns: [], prerequisites };
  return baselineFrom({ shape: {} as any, definition, membership: "", appendOnly: n % 5 === 4 });
}

function added(existingRows: "refuse" | "keep" = "refuse"): ExportRecord {
  const chosenAs = { sqlName: "public.t", schema: "public", ancestors: [] };
  const names = { id: "t", relationOid: 1, table: { schema: "public", name: "t" }, chosenAs };
  return newRecord({ ...names, choiceRevision: 0, existingRows, keepsRows: false, savesRows: false }, 10n);
}

function after(record: ExportRecord, ...events: ExportEvent[]): ExportRecord {
  return events.reduce((last, event) => {
    const next = transition(last, event, 90n);
    if (!next) throw new Error(`${last.state.name} does not take ${event.type}`);
    return next;
  }, record);
}

const copied = (offset: bigint): ExportEvent => ({
  type: "copied",
  baseline: baseline(),
  offset,
  rows: 1,
  isArchive: false,
});
const streaming = () => after(added(), copied(20n), { type: "joined", drift: 0 });

/** Any event, in any state, with the positions that its sender could have: a snapshot is never older than the rows. */
function eventsFor(record: ExportRecord, position: bigint, n: number): { [Type in ExportEvent["type"]]: object } {
  const offset = offsetOf(record.state, position);
  const snapshot = (offset > position ? offset : position) + BigInt(n % 4);
  const replayed = { offset: position - BigInt(n % 5), drift: n % 2 };
  const from = n % 6 ? record.baseline : baseline();
  const [isArchive, approvalId] = [n % 5 === 4, String(n % 2)];
  return {
    found_rows: {},
    copied: { baseline: baseline(n), offset: snapshot, rows: n, isArchive, isStandIn: n % 4 === 3 },
    rows_kept: { baseline: baseline(n) },
    drifted: { drift: 1 },
    left_stream: { group: null },
    replayed,
    joined: { drift: 0 },
    lost_changes: { gap: gap(n) },
    altered: { notice: "It changed." },
    altered_harmlessly: { from, baseline: { ...record.baseline } },
    gone: { goneAt: snapshot },
    approved: { approvalId },
    proposed: { plan: plan(n), approvalId },
    plan_changed: { plan: n % 3 ? plan(n) : null },
    changed_in_place: { from, baseline: baseline(n), group: null, ...replayed },
    refresh_ordered: { gap: gap(n % 3), plan: planOf(record.state) },
    vacated_names: { from, destination: baseline(n).destination },
    retired: { ...replayed, ...(n % 2 && { keepsPlaceFor: record.table }) },
    left_place: {},
    refreshed: {
      baseline: baseline(n),
      offset: snapshot,
      group: null,
      rows: n,
      keptRows: n % 3 ? n % 2 : null,
      isArchive,
      report: null,
    },
    failed: { work: ["copy", "apply", "schema_change", "refresh"][n % 4], problem: problem(n) },
    recovered: { position: snapshot, relationOid: n % 7 ? 1 : null, savesRows: false },
    drained: replayed,
  };
}

const TYPES = Object.keys(eventsFor(added(), 0n, 0)) as ExportEvent["type"][];

function checkStep(
  before: ExportRecord,
  event: ExportEvent,
  next: ExportRecord,
  position: bigint,
  nextPosition: bigint,
) {
  const [was, is] = [before.state, next.state];
  const holds = {
    "no offset goes back": offsetOf(is, nextPosition) >= offsetOf(was, position),
    "rows that are there stay known": !before.baseline || next.baseline !== null,
    "it has a baseline exactly when it has rows":
      (next.baseline === null) === ["pending", "failed"].includes(statusOf(next)),
    "it is stored under its destination's name": !next.baseline || next.table.name === next.baseline.destination.name,
    "trouble has a cause, and health has none": ["held", "failed"].includes(statusOf(next))
      ? problemOf(next) !== null
      : !["pending", "streaming", "dropped"].includes(statusOf(next)) || problemOf(next) === null,
    "a table that is to catch up parks": !isBehind(next) || parksChanges(next),
    "only a copy mends a log that is not whole":
      !isBehind(next) ||
      was.name === "streaming" ||
      (parksChanges(before) && !gapOf(was)) ||
      ["copied", "refreshed"].includes(event.type),
    "it streams only from a whole log that the stream has reached":
      is.name !== "streaming" || was.name === "streaming" || (isBehind(before) && offsetOf(was, position) <= position),
    "a change of schema is never passed over":
      !["changing_schema", "awaiting_approval"].includes(was.name) ||
      !["catching_up", "held", "streaming"].includes(is.name) ||
      ["changed_in_place", "refreshed"].includes(event.type),
    "an approval releases only what it names":
      event.type !== "approved" ||
      (was.name === "awaiting_approval" && was.approvalId === event.approvalId && planOf(is) === was.plan),
    "nothing refreshes unasked what awaits approval, loops or is gone":
      !isDueForRefresh(next) ||
      (gapOf(is)?.cause !== "loop" && ["pending", "failed", "needs_refresh"].includes(is.name)),
    "kept rows stay until a refresh is told to delete them":
      !before.kept || next.keepsRows || (event.type === "refreshed" && event.keptRows === null),
    "dropped is for good": was.name !== "dropped" || is.name === "dropped",
  };
  const broken = Object.entries(holds).flatMap(([rule, isTrue]) => (isTrue ? [] : rule));
  if (broken.length > 0) throw new Error(`${was.name} + ${event.type} = ${is.name}: ${broken.join("; ")}`);
}

test("no history of events breaks a rule, and together they reach every state and use every event", () => {
  const [states, taken] = [new Set<string>(), new Set<string>()];
  // Each of the last two ends most of a life, and so comes seldom.
  const type = fc.oneof(
    { weight: 30, arbitrary: fc.constantFrom(...TYPES.filter((one) => one !== "gone" && one !== "recovered")) },
    { weight: 1, arbitrary: fc.constantFrom("gone" as const, "recovered" as const) },
  );
  const steps = fc.array(fc.record({ type, n: fc.nat(419), by: fc.bigInt(0n, 5n) }), { maxLength: 120, size: "max" });
  fc.assert(
    fc.property(fc.constantFrom("refuse" as const, "keep" as const), steps, (existingRows, history) => {
      let [record, position] = [added(existingRows), 100n];
      for (const { type, n, by } of history) {
        position += by;
        if (type === "rows_kept" && record.existingRows !== "keep") continue;
        const event = { type, ...eventsFor(record, position, n)[type] } as ExportEvent;
        const [before, frozen] = [record, structuredClone(record)];
        record = transition(before, event, position) ?? before;
        if (record === before) continue;
        expect(before).toEqual(frozen);
        const nextPosition = event.type === "recovered" ? event.position : position;
        checkStep(before, event, record, position, nextPosition);
        position = nextPosition;
        states.add(record.state.name);
        taken.add(type);
      }
    }),
    { numRuns: 300 },
  );
  expect([...taken].sort()).toEqual(TYPES.toSorted());
  expect([...states].sort().join(" ")).toBe(
    "awaiting_approval catching_up changing_schema dropped dropping failed held needs_refresh pending streaming",
  );
});

test("an export is seeded from its own stored offset, and only one that never committed from the slot", () => {
  expect(offsetOf(added().state, 90n)).toBe(10n);
  expect(offsetOf(after(added(), copied(95n)).state, 90n)).toBe(95n);
  expect(offsetOf(streaming().state, 99n)).toBe(99n);
});

test("an export that leaves the stream keeps the stream's position", () => {
  const held = after(streaming(), { type: "failed", work: "apply", problem: problem(0) });
  expect(offsetOf(held.state, 200n)).toBe(90n);
  expect(transition(held, { type: "gone", goneAt: 300n }, 200n)?.state).toMatchObject({ offset: 90n });
});

test("a copy that is ahead of the stream does not join it", () => {
  expect(transition(after(added(), copied(95n)), { type: "joined", drift: 0 }, 90n)).toBeNull();
});

test("a plan to change in place is given up with the parked changes, and one to refresh stays on show", () => {
  const shown = (n: number) =>
    after(
      streaming(),
      { type: "altered", notice: "" },
      { type: "proposed", plan: plan(n), approvalId: "a" },
      { type: "lost_changes", gap: gap(1) },
    );
  expect(shown(0).state).toMatchObject({ name: "changing_schema", plan: null, gap: { cause: "overflow" } });
  expect(shown(1).state).toMatchObject({ name: "awaiting_approval", approvalId: "a", gap: { cause: "overflow" } });
});

test("a retry that fails in the same way is no news", () => {
  const failed = { type: "failed", work: "copy", problem: problem(0) } as const;
  expect(transition(after(added(), failed), failed, 90n)).toBeNull();
});
