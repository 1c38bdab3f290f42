/** All figures come from the store at one moment, so every web server gives the same, and a restart resets none. */
import { Counter, Gauge, prometheusContentType, Registry } from "prom-client";
import { parseLsn } from "../../domain/lsn";
import { sourceStatusSchema } from "../../domain/source/report";
import type { ExportView, SourceView, VerificationView } from "../../domain/views/view";
import { readAlerts } from "../../store/alerts/alerts";
import { readWebhookViews } from "../../store/alerts/webhooks";
import { readVerifications } from "../../store/jobs/verify-cutover";
import { readSources } from "../../store/sources/sources";
import type { Database, Store } from "../../store/store";
import { readSourceView } from "../sources/source-view";
import { groupAlerts } from "./alerts/decide";

export const METRICS_CONTENT_TYPE = prometheusContentType;

/** Null or undefined leaves the series out: the figure is not known. */
type Value = number | boolean | null | undefined;
/** By name, without the prefix. A name that ends in `_total` is a counter's. */
type Metrics<Subject> = Record<string, [help: string, valueOf: (subject: Subject) => Value]>;
type Table = ExportView & { verification: VerificationView | undefined };

const position = (offset: string): number => Number(parseLsn(offset));
const unixSeconds = (time: string | null | undefined): Value => (time ? Date.parse(time) / 1000 : null);

/** Under these names for each table, and with `source_` before them for each source. */
const PROGRESS_METRICS: Metrics<SourceView | ExportView> = {
  offset_committed: [
    "The WAL position below which every commit is in the destination.",
    (each) => position(each.offset_committed),
  ],
  offset_regressions_total: [
    "Times that an offset went back, which is a bug in Tidemark.",
    (each) => each.offset_regressions,
  ],
  lag_seconds: ["The age of the oldest upstream position not yet committed.", (each) => each.lag_seconds],
  lag_bytes: ["WAL between the known and the committed offset.", (each) => each.lag_bytes],
  snapshot_records_known: ["Rows to copy, estimated until the copy ends.", (each) => each.snapshot_records_known],
  snapshot_records_staged: ["Rows copied.", (each) => each.snapshot_records_staged],
  snapshot_committed: ["1 once the first copy is in the destination.", (each) => each.snapshot_committed],
  messages_received_total: ["Replication messages received.", (each) => each.messages_received],
  received_bytes_total: ["Bytes of replication messages received.", (each) => each.bytes_received],
  updates_staged_total: ["Row changes received.", (each) => each.updates_staged],
  updates_committed_total: ["Row changes committed to the destination.", (each) => each.updates_committed],
};

const SOURCE_METRICS: Metrics<SourceView> = {
  ...Object.fromEntries(Object.entries(PROGRESS_METRICS).map(([name, metric]) => [`source_${name}`, metric])),
  offset_known: ["The newest WAL position seen in the upstream.", (source) => position(source.offset_known)],
  source_generation: ["Rises when the source starts afresh on a new slot.", (source) => source.generation],
  source_warnings: ["Warnings that the source shows.", (source) => source.warnings.length],
  retained_wal_bytes: ["WAL that the source's slot keeps.", ({ upstream }) => upstream.retained_wal_bytes],
  retained_wal_limit_bytes: [
    "The upstream's max_slot_wal_keep_size.",
    ({ upstream }) => upstream.retained_wal_bytes_max,
  ],
  replica_lag_seconds: [
    "How far a standby upstream is behind its primary.",
    ({ upstream }) => upstream.replica?.replay_lag_seconds,
  ],
  replica_lag_bytes: [
    "WAL that a standby upstream has yet to replay.",
    ({ upstream }) => upstream.replica?.replay_lag_bytes,
  ],
  worker_up: ["1 while the worker reports.", ({ worker }) => worker.status === "ready"],
  worker_restarts_total: ["Times that the worker was started again.", ({ worker }) => worker.restarts],
  worker_resident_memory_bytes: ["The worker's resident memory.", ({ worker }) => worker.rss_bytes],
  worker_report_timestamp_seconds: ["When the worker last reported.", ({ worker }) => unixSeconds(worker.reported_at)],
};

const TABLE_METRICS: Metrics<Table> = {
  ...PROGRESS_METRICS,
  parked_bytes: ["Changes that wait in the destination until the table can take them.", (table) => table.parked_bytes],
  drift: ["Changes since the last copy or refresh that found no row, or one in their way.", (table) => table.drift],
  refreshing: ["1 while the table is being refreshed.", (table) => table.refreshing],
  verify_equal: ["1 if the last verify found the table equal, 0 if it differed.", (table) => table.verification?.equal],
  verify_timestamp_seconds: [
    "When the table was last verified.",
    (table) => unixSeconds(table.verification?.verified_at),
  ],
};

/** Registers a metric, and gives the way to add a series to it. */
function define(
  registry: Registry,
  name: string,
  help: string,
  labelNames: string[],
): (labels: Record<string, string>, value: Value) => void {
  const settings = { name: `tidemark_${name}`, help, labelNames, registers: [registry] };
  const metric = name.endsWith("_total") ? new Counter(settings) : new Gauge(settings);
  return (labels, value) => {
    if (value != null) metric.inc(labels, Number(value));
  };
}

/** A dropped table gives way to a new one that has taken its name. */
async function readTables(db: Database, source: SourceView): Promise<Table[]> {
  const verifications = new Map((await readVerifications(db, source.id)).map((each) => [each.table, each]));
  const tables = new Map<string, Table>();
  for (const entry of source.exports)
    if (entry.status !== "dropped" || !tables.has(entry.table))
      tables.set(entry.table, { ...entry, verification: verifications.get(entry.table) });
  return [...tables.values()];
}

export async function renderMetrics(store: Store): Promise<string> {
  const { sources, alerts, webhooks } = await store.read(async (db) => {
    const sources: { view: SourceView; tables: Table[] }[] = [];
    for (const row of await readSources(db)) {
      const view = await readSourceView(db, row);
      sources.push({ view, tables: await readTables(db, view) });
    }
    return { sources, alerts: await readAlerts(db, { fired: true }), webhooks: await readWebhookViews(db) };
  });

  const registry = new Registry();
  const sourceStatus = define(registry, "source_status", "1 for the source's status, 0 for the others.", [
    "source",
    "status",
  ]);
  const tableStatus = define(registry, "table_status", "1, with the table's status as a label.", [
    "source",
    "table",
    "status",
  ]);
  for (const { view, tables } of sources) {
    for (const status of sourceStatusSchema.options)
      sourceStatus({ source: view.name, status }, view.status === status);
    for (const { table, status } of tables) tableStatus({ source: view.name, table, status }, 1);
  }
  for (const [name, [help, valueOf]] of Object.entries(SOURCE_METRICS)) {
    const add = define(registry, name, help, ["source"]);
    for (const { view } of sources) add({ source: view.name }, valueOf(view));
  }
  for (const [name, [help, valueOf]] of Object.entries(TABLE_METRICS)) {
    const add = define(registry, name, help, ["source", "table"]);
    for (const { view, tables } of sources)
      for (const table of tables) add({ source: view.name, table: table.table }, valueOf(table));
  }

  const firing = define(registry, "alerts_firing", "Tidemark's own alerts that are firing.", ["source", "kind"]);
  for (const group of groupAlerts(alerts).values())
    firing({ source: group[0].source, kind: group[0].kind }, group.length);
  const queued = define(registry, "webhook_messages_queued", "Alerts that wait to be delivered.", ["webhook"]);
  const abandoned = define(registry, "webhook_messages_abandoned_total", "Alerts that were given up.", ["webhook"]);
  for (const webhook of webhooks) {
    queued({ webhook: webhook.name }, webhook.queued);
    abandoned({ webhook: webhook.name }, webhook.abandoned);
  }
  return registry.metrics();
}
