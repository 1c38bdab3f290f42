import { expect, test } from "vitest";
import type { Definition } from "../../../domain/source/definition";
import type { TableChoices } from "../../../domain/source/selection";
import type { TableSummary } from "../../../schema/read/types";
import { reconcile } from "./reconcile";

const table = (oid: number, name: string) =>
  ({ oid, sqlName: `s.${name}`, schema: "s", ancestors: [] }) as unknown as TableSummary;
const record = { relationOid: 1, chosenAs: table(1, "a"), choiceRevision: 0, status: "streaming" as const };

function outcome(tables: TableSummary[], selection: Definition["tables"], tableChoices: TableChoices = {}) {
  const definition = { tables: selection, existing_rows: "refuse", exclude: [] } as Definition;
  const { added, removed, gone } = reconcile([record], tables, () => true, { definition, tableChoices });
  return { added: added.map((chosen) => chosen.table.oid), removed: removed.length, gone: gone.length };
}

test("new tables join a source of schemas, and not one of listed tables", () => {
  expect(outcome([table(1, "a"), table(2, "b")], { schemas: ["s"] })).toEqual({ added: [2], removed: 0, gone: 0 });
  expect(outcome([table(1, "a"), table(2, "b")], ["s.a"])).toEqual({ added: [], removed: 0, gone: 0 });
});

test("a listed table that is renamed stays, until it is removed under its new name", () => {
  expect(outcome([table(1, "z")], ["s.a"])).toEqual({ added: [], removed: 0, gone: 0 });
  expect(outcome([table(1, "z")], ["s.a"], { "s.z": { chosen: false, revision: 1 } })).toEqual({
    added: [],
    removed: 1,
    gone: 0,
  });
});

test("a table that is added again, or created again, is a new export", () => {
  expect(outcome([table(1, "a")], "all", { "s.a": { chosen: true, revision: 2 } })).toEqual({
    added: [1],
    removed: 1,
    gone: 0,
  });
  expect(outcome([table(9, "a")], ["s.a"])).toEqual({ added: [9], removed: 0, gone: 1 });
});

test("an addition is for its own table, and not for one that takes the name later", () => {
  const stays = { added: [], removed: 0, gone: 0 };
  const addition = (...addedOids: number[]) => ({ chosen: true, revision: 2, addedOids });
  expect(outcome([table(1, "z")], "all", { "s.z": addition(7) })).toEqual(stays);
  expect(outcome([table(1, "z")], "all", { "s.z": { chosen: true, revision: 2 } })).toEqual(stays);
  expect(outcome([table(1, "z")], "all", { "s.z": addition(1) })).toEqual({ added: [1], removed: 1, gone: 0 });
  expect(outcome([table(1, "z"), table(7, "a")], ["s.a"], { "s.a": addition(7) })).toEqual({ ...stays, added: [7] });
});
