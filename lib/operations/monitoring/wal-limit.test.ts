import { expect, test } from "vitest";
import { GIB } from "../../domain/limits";
import { STALLED_SECONDS_MIN, walLimitProblem, type WalStanding } from "./wal-limit";

const PAUSED = {
  status: "paused",
  stillSeconds: 0,
  upstream: { retained_wal_bytes: 11 * GIB },
  isArchive: false,
} as const;

test.each<[string, "auto" | number | null, Partial<WalStanding>, boolean]>([
  ["paused past 10 GiB", "auto", {}, true],
  ["failed", "auto", { status: "failed" }, true],
  ["under 10 GiB", "auto", { upstream: { retained_wal_bytes: 10 * GIB } }, false],
  ["with larger tables", "auto", { upstream: { retained_wal_bytes: 11 * GIB, table_bytes: 12 * GIB } }, false],
  [
    "with larger tables and a limit of its own",
    GIB,
    { upstream: { retained_wal_bytes: 2 * GIB, table_bytes: 12 * GIB } },
    true,
  ],
  ["with no limit", null, {}, false],
  ["running", GIB, { status: "running", stillSeconds: 1e6 }, false],
  ["starting", GIB, { status: "starting", stillSeconds: 1e6 }, false],
  ["stalled for a moment", GIB, { status: "stalled", stillSeconds: 5 }, false],
  ["stalled for good", GIB, { status: "stalled", stillSeconds: STALLED_SECONDS_MIN }, true],
  ["an archive", "auto", { isArchive: true }, false],
  ["an archive with a limit of its own", GIB, { isArchive: true }, true],
])("whether a source gives up its slot: %s", (_, wal_bytes_max, standing, givesUp) => {
  expect(walLimitProblem({ wal_bytes_max }, { ...PAUSED, ...standing })?.code).toBe(givesUp ? "wal_limit" : undefined);
});
