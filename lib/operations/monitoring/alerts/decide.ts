/** Decides how the stored alerts change, and what is announced. No I/O. */
import { ALERT_KINDS, type AlertKind, type AlertLimits } from "../../../domain/alerts";
import type { AlertRow } from "../../../store/alerts/alerts";
import { CONDITIONS, type WatchedSource } from "./conditions";
import { firingNotice, oneLine, resolvedNotice, type Ending, type Notice } from "./messages";

/** The new state of one source's alerts of one kind. All its tables share a message, however many they are. */
export interface AlertChange {
  sourceId: string;
  kind: AlertKind;
  rows: AlertRow[];
  notices: Notice[];
}

/** One group for each source and kind. */
export function groupAlerts(rows: readonly AlertRow[]): Map<string, [AlertRow, ...AlertRow[]]> {
  const groups = new Map<string, [AlertRow, ...AlertRow[]]>();
  for (const row of rows) {
    const key = groupKey(row.sourceId, row.kind);
    const group = groups.get(key);
    if (group) group.push(row);
    else groups.set(key, [row]);
  }
  return groups;
}

function groupKey(sourceId: string, kind: AlertKind): string {
  return `${sourceId} ${kind}`;
}

export function decideAlerts(
  sources: readonly WatchedSource[],
  stored: readonly AlertRow[],
  limits: AlertLimits,
  now: Date,
): AlertChange[] {
  const groups = groupAlerts(stored);
  const present = new Set(sources.map(({ id }) => id));
  return [
    ...[...groups.values()].flatMap((open) => (present.has(open[0].sourceId) ? [] : endAll(open, "deleted"))),
    ...sources.flatMap((source) =>
      ALERT_KINDS.flatMap((kind) => decideKind(source, kind, groups.get(groupKey(source.id, kind)) ?? [], limits, now)),
    ),
  ];
}

function endAll(open: readonly AlertRow[], ending: Ending): AlertChange[] {
  const [first] = open;
  return first
    ? [{ sourceId: first.sourceId, kind: first.kind, rows: [], notices: announceEnd(open, ending, []) }]
    : [];
}

function announceEnd(ended: readonly AlertRow[], ending: Ending, remaining: readonly AlertRow[]): Notice[] {
  const [first, ...others] = ended.filter(({ fired }) => fired);
  return first
    ? [
        resolvedNotice(
          [first, ...others],
          ending,
          remaining.some(({ fired }) => fired),
        ),
      ]
    : [];
}

function decideKind(
  source: WatchedSource,
  kind: AlertKind,
  open: readonly AlertRow[],
  limits: AlertLimits,
  now: Date,
): AlertChange[] {
  if (source.status === "cut_over" && kind !== "pgbouncer_paused") return endAll(open, "cut_over");
  const reading = CONDITIONS[kind](source, limits, open);
  if (!reading) return endAll(open, "turned_off");

  const ended = open.filter(({ table }) => !reading.trouble.has(table) && !reading.isUndecided(table));
  const rows = new Map(open.map((row) => [row.table, row]));
  for (const { table } of ended) rows.delete(table);

  const changed: AlertRow[] = [];
  for (const [table, detail] of reading.trouble) {
    const known = rows.get(table);
    const since = known?.since ?? now;
    const fired = now.getTime() - since.getTime() >= reading.graceSeconds * 1000;
    if (known && (known.fired || !fired)) continue;
    changed.push({
      sourceId: source.id,
      source: source.name,
      kind,
      table,
      since,
      offsetKnown: source.progress?.offset_known ?? "0/0",
      lagLimitSeconds: limits.lag_seconds,
      fired,
      detail: oneLine(detail),
    });
  }
  if (changed.length + ended.length === 0) return [];
  for (const row of changed) rows.set(row.table, row);

  const [first, ...others] = changed.filter(({ fired }) => fired);
  const remaining = [...rows.values()];
  const notices = [...announceEnd(ended, "cleared", remaining), ...(first ? [firingNotice([first, ...others])] : [])];
  return [{ sourceId: source.id, kind, rows: remaining, notices }];
}
