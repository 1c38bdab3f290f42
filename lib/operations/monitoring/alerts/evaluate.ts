import type { WebhookMessage } from "../../../domain/alerts";
import {
  lockAlerts,
  readAlertLimits,
  readAlerts,
  readUnequalTables,
  replaceAlerts,
} from "../../../store/alerts/alerts";
import { queueMessages, readWebhooks } from "../../../store/alerts/webhooks";
import { hasPausedPoolers } from "../../../store/jobs/verify-cutover";
import { readExports } from "../../../store/sources/exports";
import { readSources, type SourceRow } from "../../../store/sources/sources";
import type { Database, Store } from "../../../store/store";
import { conditionOf } from "../../sources/source-view";
import { readCurrentExports } from "../../tables/current-exports";
import { walBytesMaxOf } from "../wal-limit";
import type { WatchedSource } from "./conditions";
import { decideAlerts } from "./decide";

/** Stores the alerts' new state and queues their messages, as one. Gives those messages. */
export function evaluateAlerts(store: Store): Promise<WebhookMessage[]> {
  return store.write(async (db) => {
    const now = await lockAlerts(db);
    const sources: WatchedSource[] = [];
    for (const source of await readSources(db)) sources.push(await readWatchedSource(db, source));
    const changes = decideAlerts(sources, await readAlerts(db), await readAlertLimits(db), now);
    for (const change of changes) await replaceAlerts(db, change, change.rows);

    const messages = changes.flatMap((change) => change.messages);
    if (messages.length > 0) for (const { id } of await readWebhooks(db)) await queueMessages(db, id, messages);
    return messages;
  });
}

async function readWatchedSource(db: Database, source: SourceRow): Promise<WatchedSource> {
  const { id, name, progress } = source;
  const unequal = await readUnequalTables(db, id);
  const current = new Set(unequal.length > 0 ? (await readCurrentExports(db, source)).map(({ table }) => table) : []);
  return {
    id,
    name,
    ...conditionOf(source),
    warnings: source.warnings,
    hasPausedPoolers: await hasPausedPoolers(db, id),
    progress,
    walBytesMax: walBytesMaxOf(source.definition, progress?.upstream),
    unsettledExports: await readExports(db, id, { settled: false }),
    unequalTables: unequal.filter(({ table }) => current.has(table)),
  };
}
