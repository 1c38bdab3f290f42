import { alertLimitsRequestSchema, type AlertLimits, type AlertListView } from "../../../domain/alerts";
import { lockAlerts, readAlertLimits, readAlerts, writeAlertLimits } from "../../../store/alerts/alerts";
import type { Store } from "../../../store/store";
import { audit } from "../../access/audit";
import { parseBody } from "../../parse-body";

export async function listAlerts(store: Store): Promise<AlertListView> {
  const rows = await store.read((db) => readAlerts(db, { fired: true }));
  return {
    alerts: rows.map(({ kind, source, table, since, detail }) => ({
      kind,
      source,
      table: table || null,
      since: since.toISOString(),
      detail,
    })),
  };
}

export function getAlertLimits(store: Store): Promise<AlertLimits> {
  return store.read(readAlertLimits);
}

export async function updateAlertLimits(store: Store, body: unknown): Promise<AlertLimits> {
  const changes = parseBody(alertLimitsRequestSchema, body);
  const updated = await store.write(async (db) => {
    await lockAlerts(db);
    const limits = { ...(await readAlertLimits(db)), ...changes };
    await writeAlertLimits(db, limits);
    return limits;
  });
  audit(`set the alerts' limits ${JSON.stringify(changes)}`);
  return updated;
}
