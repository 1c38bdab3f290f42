import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { addTables } from "./remedy";

test("a shell passes a remedy's names on as they are, and none is taken for a flag", () => {
  const tables = ['"It\'s"."$(echo) `a` b"', "public.plain"];
  const script = `tidemark() { printf '%s\\n' "$@"; }; ${addTables("-shop", tables).command!}`;
  expect(execFileSync("sh", ["-c", script], { encoding: "utf8" }).trim().split("\n")).toEqual([
    "add",
    "--",
    "-shop",
    ...tables,
  ]);
});
