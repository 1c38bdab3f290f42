import {
  lockAlerts,
  readAlertLimits,
  readAlerts,
  readUnequalTables,
  replaceAlerts,
} from "../../../store/alerts/alerts";
import { queueMessages, readWebhooks } from "../../../store/alerts/webhooks";
import { listPausingSources } from "../../../store/jobs/verify-cutover";
import { readUnsettledExports } from "../../../store/sources/exports";
import { readSources } from "../../../store/sources/sources";
import type { Database, Store } from "../../../store/store";
import { conditionOf } from "../../sources/source-view";
import { readCurrentExports } from "../../tables/current-exports";
import { walBytesMaxOf } from "../wal-limit";
import type { WatchedSource } from "./conditions";
import { decideAlerts } from "./decide";
import { formatNotices } from "./formats";
import type { Notice } from "./messages";

/** Stores the alerts' new state and queues their messages, as one. Gives what they announce. */
export function evaluateAlerts(store: Store): Promise<Notice[]> {
  return store.write(async (db) => {
    const now = await lockAlerts(db);
    const sources = await readWatchedSources(db);
    const changes = decideAlerts(sources, await readAlerts(db), await readAlertLimits(db), now);
    for (const change of changes) await replaceAlerts(db, change, change.rows);

    const notices = changes.flatMap((change) => change.notices);
    if (notices.length > 0)
      for (const { id, format } of await readWebhooks(db)) await queueMessages(db, id, formatNotices(format, notices));
    return notices;
  });
}

function groupBySource<Row extends { sourceId: string }>(rows: readonly Row[]): Map<string, Row[]> {
  const groups = new Map<string, Row[]>(rows.map(({ sourceId }) => [sourceId, []]));
  for (const row of rows) groups.get(row.sourceId)?.push(row);
  return groups;
}

/** A source that is well costs no query of its own. */
async function readWatchedSources(db: Database): Promise<WatchedSource[]> {
  const sources = await readSources(db);
  const unequalBySource = groupBySource(await readUnequalTables(db));
  const unsettledBySource = groupBySource(await readUnsettledExports(db));
  const pausing = new Set(await listPausingSources(db));
  const watched: WatchedSource[] = [];
  for (const source of sources) {
    const { id, name, progress } = source;
    const unequal = unequalBySource.get(id)?.map(({ result }) => result) ?? [];
    const current = new Set(unequal.length > 0 ? (await readCurrentExports(db, source)).map(({ table }) => table) : []);
    watched.push({
      id,
      name,
      ...conditionOf(source),
      warnings: source.warnings,
      hasPausedPoolers: pausing.has(id),
      progress,
      walBytesMax: walBytesMaxOf(source.definition, progress?.upstream),
      unsettledExports: unsettledBySource.get(id)?.map(({ state }) => state) ?? [],
      unequalTables: unequal.filter(({ table }) => current.has(table)),
    });
  }
  return watched;
}
