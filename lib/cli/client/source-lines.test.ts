import { expect, test } from "vitest";
import { isHealthy, listLines, statusLines } from "./source-lines";

const table = (fields: object) => ({ status: "catching_up", snapshot_committed: true, lag_seconds: 20, ...fields });

test.each([
  ["30 s", true, { receiver_status: "streaming", replay_lag_seconds: 30 }, []],
  ["50 s", true, { receiver_status: "streaming", replay_lag_seconds: 30 }, [table({})]],
  ["20 s", true, null, [table({}), table({ snapshot_committed: false, lag_seconds: 40 })]],
  ["unknown", false, { receiver_status: "stopped", replay_lag_seconds: null }, []],
])("the list shows a lag of %s", (lag, healthy, replica, exports) => {
  const upstream = { replica, retained_wal_bytes: null };
  const source: any = {
    name: "shop",
    status: "running",
    lag_seconds: 0,
    snapshot_committed: true,
    warnings: [],
    upstream,
    exports,
  };
  expect(JSON.stringify(listLines([source]))).toContain(lag);
  expect(isHealthy(source)).toBe(healthy);
});

test.each([
  ["running", "streaming"],
  ["failed", "stopped"],
  ["cut_over", "stopped"],
])("a source that is %s shows its streaming table as %s", (status, shown) => {
  const endpoint = { role: "app", host: "db", port: 5432, database: "shop" };
  const source: any = {
    name: "shop",
    status,
    lag_seconds: 0,
    lag_bytes: 0,
    snapshot_committed: true,
    warnings: [],
    definition: { upstream: endpoint, destination: endpoint },
    upstream: { replica: null, retained_wal_bytes: null },
    exports: [table({ table: "public.orders", status: "streaming", updates_committed: 1, warnings: [] })],
  };
  expect(JSON.stringify(statusLines(source).at(-1))).toContain(shown);
});
