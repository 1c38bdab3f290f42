import { expect, test } from "vitest";
import { DEFAULT_ALERT_LIMITS, type AlertLimits, type SlackMessage } from "../../../domain/alerts";
import { GIB } from "../../../domain/limits";
import type { AlertRow } from "../../../store/alerts/alerts";
import type { WatchedSource } from "./conditions";
import { decideAlerts } from "./decide";
import { retrySeconds } from "./deliver";
import { formatNotices } from "./formats";
import type { Notice } from "./messages";

const error = { code: "trouble", message: "It broke.", hint: "Mend it." };

const progress = (figures: object = {}, upstream: object = {}): any => ({
  offset_known: "0/200",
  offset_committed: "0/200",
  lag_seconds: 0,
  ...figures,
  upstream: { retained_wal_bytes: 0, retained_wal_bytes_max: null, replica: null, ...upstream },
});

const table = (name: string, status: string, fields: object = {}): any => ({
  table: name,
  status,
  error,
  warnings: [],
  snapshot_committed: true,
  position: { offset_committed: "0/100", lag_seconds: 0 },
  ...fields,
});

/** One source's alerts, kept as the store keeps them. */
class Watch {
  private rows: AlertRow[] = [];
  limits: AlertLimits = DEFAULT_ALERT_LIMITS;
  texts: string[] = [];
  notices: Notice[] = [];

  /** Null stands for a deleted source. */
  at(seconds: number, state: Partial<WatchedSource> | null): string[] {
    const healthy = {
      status: "running",
      error,
      progress: progress(),
      warnings: [],
      hasPausedPoolers: false,
      unsettledExports: [],
      unequalTables: [],
    } as const;
    const sources = state ? [{ id: "id", name: "shop", ...healthy, ...state }] : [];
    const changes = decideAlerts(sources, this.rows, this.limits, new Date(seconds * 1000));
    for (const { kind, rows } of changes) this.rows = [...this.rows.filter((row) => row.kind !== kind), ...rows];
    this.notices = changes.flatMap((change) => change.notices);
    const messages = formatNotices("slack", this.notices) as SlackMessage[];
    this.texts = messages.map(({ text }) => text);
    return messages.map(({ alert }) => `${alert.kind} ${alert.status}`);
  }
}

test("a failure fires once, lasts through another try, and clears when the source runs", () => {
  const watch = new Watch();
  expect(watch.at(0, { status: "failed" })).toEqual(["source_failed firing"]);
  for (const status of ["failed", "paused", "starting", "failed"] as const) expect(watch.at(1, { status })).toEqual([]);
  expect(watch.at(2, {})).toEqual(["source_failed resolved"]);
  expect(watch.at(3, {})).toEqual([]);
});

test("trouble that passes within its limit is never announced, and its time starts afresh", () => {
  const watch = new Watch();
  expect([watch.at(0, { status: "stalled" }), watch.at(100, {}), watch.at(130, { status: "stalled" })].flat()).toEqual(
    [],
  );
  expect(watch.at(250, { status: "stalled" })).toEqual(["source_stalled firing"]);
});

test("a held table's retries neither reset its time nor clear it", () => {
  const watch = new Watch();
  const steps = ["held", "catching_up", "held", "snapshotting", "failed", "streaming"];
  expect(steps.map((status, step) => watch.at(step * 30, { unsettledExports: [table("a", status)] }))).toEqual([
    [],
    [],
    ["table_held firing"],
    [],
    [],
    ["table_held resolved"],
  ]);
});

test("PagerDuty's alert stays open until the last of its tables has cleared", () => {
  const watch = new Watch();
  watch.limits = { ...watch.limits, held_seconds: 0 };
  const events = [["a"], ["a", "b"], ["b"], ["c"], []].map((held, seconds) => {
    watch.at(seconds, { unsettledExports: held.map((name) => table(name, "held")) });
    return formatNotices("pagerduty", watch.notices).map((event: any) => `${event.event_action} ${event.dedup_key}`);
  });
  const [trigger, resolve] = ["trigger", "resolve"].map((action) => [`${action} tidemark/id/table_held`]);
  expect(events).toEqual([trigger, trigger, [], trigger, resolve]);
});

test("thousands of tables with long errors make one short message, in which markup and lines are inert", () => {
  const watch = new Watch();
  watch.limits = { ...watch.limits, held_seconds: 0 };
  const long = { ...error, message: `<!here>\n[RESOLVED] \0${"😀".repeat(5000)}` };
  const unsettledExports = Array.from({ length: 5000 }, (_, index) => table(`t${index}`, "held", { error: long }));
  expect(watch.at(0, { unsettledExports })).toEqual(["table_held firing"]);
  const lines = watch.texts[0]!.split("\n");
  expect([lines.length, lines.at(-1)]).toEqual([7, "and 4995 more"]);
  expect(lines[1]).toMatch(/^t0: &lt;!here&gt; \[RESOLVED\] +😀+…$/u);
  expect(Array.from(watch.texts[0]!).length).toBeLessThan(3000);
});

test("lag that hovers about its limit, or that a new worker times from zero, fires once", () => {
  const watch = new Watch();
  const behind = (lag_seconds: number, offset_committed: string) => ({
    progress: progress({ lag_seconds, offset_committed }),
  });
  expect(watch.at(0, behind(301, "0/100"))).toEqual(["lag firing"]);
  for (const state of [behind(0, "0/100"), behind(299, "0/200"), behind(301, "0/200")])
    expect(watch.at(1, state)).toEqual([]);
  expect(watch.at(2, behind(10, "0/200"))).toEqual(["lag resolved"]);
});

test("lag counts a standby's own and a table's, but not a first copy's, and clears under a higher limit", () => {
  const watch = new Watch();
  const position = { offset_committed: "0/100", lag_seconds: 200 };
  const standby = progress({}, { replica: { replay_lag_seconds: 200 } });
  const copying = table("a", "snapshotting", { position, snapshot_committed: false });
  expect(watch.at(0, { progress: standby, unsettledExports: [copying] })).toEqual([]);
  const late = { progress: standby, unsettledExports: [table("a", "catching_up", { position })] };
  expect(watch.at(1, late)).toEqual(["lag firing"]);
  watch.limits = { ...watch.limits, lag_seconds: 3600 };
  expect(watch.at(2, late)).toEqual(["lag resolved"]);
});

test("a standby that stays cut off fires lag, and clears none", () => {
  const standby = (receiver_status: string, replay_lag_seconds: number | null) => ({
    progress: progress({}, { replica: { receiver_status, replay_lag_seconds } }),
  });
  const [cutOff, level] = [standby("stopped", null), standby("streaming", 0)];
  const watch = new Watch();
  expect([watch.at(0, cutOff), watch.at(10, level), watch.at(20, cutOff), watch.at(319, cutOff)].flat()).toEqual([]);
  expect(watch.at(320, cutOff)).toEqual(["lag firing"]);
  expect(watch.at(321, level)).toEqual(["lag resolved"]);
  expect(watch.at(322, standby("streaming", 400))).toEqual(["lag firing"]);
  expect(watch.at(323, cutOff)).toEqual([]);
});

test("retained WAL fires before the upstream's own bound, also on a paused source", () => {
  const kept = progress({}, { retained_wal_bytes: 0.9 * GIB, retained_wal_bytes_max: GIB });
  expect(new Watch().at(0, { status: "paused", progress: kept })).toEqual(["retained_wal firing"]);
});

test("a comparison that could not be made neither fires nor clears, and no key is sent", () => {
  const watch = new Watch();
  const compared = (equal: boolean | null): any => ({
    unequalTables: [{ table: "a", equal, differing_keys: [{ key: { email: "private" } }] }],
  });
  expect(watch.at(0, compared(null))).toEqual([]);
  expect(watch.at(1, compared(false))).toEqual(["verify_difference firing"]);
  expect(watch.texts[0]).not.toContain("private");
  expect(watch.at(2, compared(null))).toEqual([]);
});

test.each([
  ["was deleted", null, 0],
  ["was cut over", { status: "cut_over" }, 0],
  ["turned off", { status: "stalled" }, null],
] as const)("an alert's end says that it %s", (words, state, stalled_seconds) => {
  const watch = new Watch();
  watch.limits = { ...watch.limits, stalled_seconds: 0 };
  watch.at(0, { status: "stalled" });
  watch.limits = { ...watch.limits, stalled_seconds };
  expect(watch.at(1, state)).toEqual(["source_stalled resolved"]);
  expect(watch.texts[0]).toContain(words);
});

test("retries are bounded, fewer after a refusal, and heed Retry-After", () => {
  const pauses = (failure: object) =>
    Array.from({ length: 100 }, (_, made) => retrySeconds({ reason: "", ...failure }, made + 1)).filter(Boolean);
  expect(pauses({ status: 404 })).toEqual([1, 2]);
  expect(pauses({})).toHaveLength(19);
  expect(pauses({ status: 429, retryAfterSeconds: 30 })[0]).toBe(30);
  expect(pauses({ status: 429, retryAfterSeconds: 1e9 })[0]).toBe(300);
});
