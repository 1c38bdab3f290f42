import { expect, test } from "vitest";
import { toVersion5, type Version4 } from "./exports-to-version-5";

const error = (code: string) => ({ code, message: "why" });
const gap = (cause: string, code: string) => ({ cause, problem: error(code) });

test.each<[Partial<Version4>, boolean, object]>([
  [{ status: "pending", offset: null }, false, { offset: "0/1", state: { name: "pending", needs: "copy" } }],
  [
    { status: "failed", offset: null, error: error("table_error") },
    false,
    { state: { name: "failed", problem: error("table_error") } },
  ],
  [
    { status: "failed", error: error("parked_limit"), needsRefresh: true },
    false,
    { state: { name: "needs_refresh", gap: gap("overflow", "parked_limit") } },
  ],
  [{ status: "catching_up", proposal: {} }, true, { offset: "0/5", state: { name: "catching_up", group: null } }],
  [{ status: "streaming", kept: true }, true, { offset: null, keepsRows: true, state: { name: "streaming" } }],
  [{ error: error("table_locked") }, true, { offset: "0/5", state: { name: "held", problem: error("table_locked") } }],
  [{ status: "catching_up", error: error("schema_changed") }, true, { state: { name: "changing_schema", gap: null } }],
  [{ error: error("cannot_reshape") }, true, { state: { name: "changing_schema", gap: null } }],
  [{ error: error("schema_changed"), proposal: {} }, true, { state: { name: "changing_schema", plan: null } }],
  [
    { error: error("parked_limit"), proposal: {}, needsRefresh: true },
    true,
    { state: { name: "changing_schema", gap: gap("overflow", "parked_limit") } },
  ],
  [
    { error: error("schema_changed"), needsRefresh: true },
    true,
    { state: { name: "needs_refresh", gap: gap("missed", "schema_changed"), plan: null } },
  ],
  [
    { error: error("recovering"), needsRefresh: true, offset: null },
    true,
    { offset: "0/1", state: { gap: gap("own_step", "recovering") } },
  ],
  [{ status: "dropped", needsRefresh: true }, true, { offset: "0/5", state: { name: "dropped" } }],
])("%j", (fields, loaded, expected) => {
  const state = {
    status: "held",
    error: null,
    offset: "0/5",
    addedAt: "0/1",
    needsRefresh: false,
    kept: false,
    ...fields,
  };
  expect(toVersion5({ state, loaded, isArchive: false })).toMatchObject(expected);
});
