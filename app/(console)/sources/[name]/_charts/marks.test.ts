import { expect, test } from "vitest";
import type { HistoryMark } from "@/lib/domain/views/view";
import { gatherMarks } from "./marks";

test("marks that would cover each other become one, but only within a kind", () => {
  const mark = (second: number, kind: HistoryMark["kind"]) => ({
    at: new Date(second * 1000).toISOString(),
    kind,
    table: "t",
    message: "Done.",
  });
  expect(
    gatherMarks([mark(1, "refresh"), mark(2, "restart"), mark(3, "refresh"), mark(60, "refresh")], 300_000),
  ).toEqual([
    { atMs: 1000, kind: "refresh", text: "t: Done.", count: 2 },
    { atMs: 2000, kind: "restart", text: "t: Done.", count: 1 },
    { atMs: 60_000, kind: "refresh", text: "t: Done.", count: 1 },
  ]);
});
