import { expect, test } from "vitest";
import { Export, zeroCounters } from "../../ledger/export";
import { planWork, type Situation } from "./work-plan";

const GAP = { cause: "missed", problem: {} };

function table(name: string, state: object, { parent = "", ...facts }: any = {}) {
  const inheritanceParents = parent ? [{ schema: "public", name: parent }] : [];
  const definition = { schema: "public", name, prerequisites: [], inheritanceParents };
  const baseline = { shape: { sqlName: name }, definition };
  const record = {
    id: name,
    chosenAs: { sqlName: name },
    state: { offset: 50n, ...state },
    baseline,
    copy: null,
    ...facts,
  };
  return new Export(record, zeroCounters());
}

/** What is planned, by the tables' names. */
function planned(tables: Export[], situation: Partial<Situation> = {}) {
  const usual = {
    streamPosition: 100n,
    nowMs: 0,
    halts: false,
    retryAtMs: () => 0,
    awaited: new Set<Export>(),
    asked: new Set<string>(),
  };
  const { awaitedPosition, ...lists } = planWork(tables, { ...usual, ...situation });
  const names = (one: Export | Export[]): string => (Array.isArray(one) ? one.map(names).join("+") : one.name);
  const work = Object.entries(lists).flatMap(([kind, list]) =>
    list.length > 0 ? [[kind, list.map(names).join()]] : [],
  );
  return { ...Object.fromEntries(work), ...(awaitedPosition > 0n && { awaitedPosition }) };
}

test("each state gets its own kind of work, and those that wait for the user get none", () => {
  expect(
    planned([
      table("new", { name: "pending", needs: "copy" }, { baseline: null }),
      table("full", { name: "failed", needs: "merge" }, { baseline: null }),
      table("held", { name: "held" }),
      table("behind", { name: "catching_up", group: null }),
      table("altered", { name: "changing_schema", gap: null }),
      table("gapped", { name: "needs_refresh", gap: GAP, plan: null }),
      table("gone", { name: "dropping", gap: null, goneAt: 100n }),
      table("live", { name: "streaming" }),
      table("shown", { name: "awaiting_approval", gap: GAP, plan: {} }),
      table("kept", { name: "needs_refresh", gap: GAP, plan: null }, { kept: true }),
      table("ended", { name: "dropped" }),
    ]),
  ).toEqual({ copy: "new", refresh: "full,gapped", catchUps: "behind,held", schemaChanges: "altered", retire: "gone" });
});

test("a table waits for the stream to reach its copy or its end, and to pass the commit that it refused", () => {
  const refusing = table("refusing", { name: "held" });
  refusing.refusal.atCommit = 100n;
  const ahead = [
    table("a", { name: "catching_up", offset: 120n }),
    table("b", { name: "dropping", gap: null, goneAt: 130n }),
  ];
  expect(planned([...ahead, refusing])).toEqual({ awaitedPosition: 130n });
  expect(planned([refusing], { halts: true })).toEqual({ catchUps: "refusing" });
});

test("relatives change together, and share the refresh that was approved for them", () => {
  const family = (state: object) => ["a", "b"].map((name) => table(name, state, { parent: "p" }));
  const [changing, approved] = [
    family({ name: "changing_schema", gap: null }),
    family({ name: "needs_refresh", gap: GAP, plan: {} }),
  ];
  const retryAtMs = ({ name }: Export) => (name === "b" ? 1 : 0);
  expect(planned(changing, { retryAtMs })).toEqual({ schemaChanges: "a+b" });
  expect(planned(changing, { awaited: new Set(changing.slice(1)) })).toEqual({});
  expect(planned(approved)).toEqual({ refresh: "a,b" });
  expect(planned(approved, { retryAtMs })).toEqual({});
});

test("the task of a dropped table is stopped, and leftovers are cleaned before other work", () => {
  const [gone, littered] = [table("gone", { name: "dropping", gap: GAP }), table("littered", { name: "held" })];
  gone.task = { kind: "refresh" } as any;
  littered.hasScratch = true;
  expect(planned([gone, littered])).toEqual({ stop: "gone", clean: "littered" });
});

test("a stored copy is kept while a copy or a refresh is to go on with it", () => {
  const copy = { isWhole: false };
  const tables = [
    table("new", { name: "pending", needs: "copy" }, { baseline: null, copy }),
    table("asked", { name: "streaming" }, { copy }),
    table("cancelled", { name: "streaming" }, { copy }),
  ];
  for (const one of tables) one.hasScratch = true;
  expect(planned(tables, { asked: new Set(["asked"]) })).toEqual({ copy: "new", abandon: "cancelled" });
});
