/** The words of alerts. No I/O. */
import { randomUUID } from "node:crypto";
import type { AlertKind, SlackMessage } from "../../../domain/alerts";
import type { AlertRow } from "../../../store/alerts/alerts";

/** Alerts of one source and kind. */
type Group = readonly [AlertRow, ...AlertRow[]];

/** What is announced, before it has any service's form. */
export interface Notice {
  /** The first is the headline. */
  lines: string[];
  alert: SlackMessage["alert"];
  /** All of the source's alerts of this kind, and whether any of them fires after this notice. */
  group: { key: string; isFiring: boolean };
}

const TABLES_NAMED_MAX = 5;
const LINE_CHARS_MAX = 500;

const HEADLINES: Record<AlertKind, { firing: string; resolved: string }> = {
  source_failed: { firing: "the source has failed", resolved: "the source that had failed is running again" },
  source_stalled: { firing: "the source is stalled", resolved: "the source is no longer stalled" },
  table_held: { firing: "tables are held", resolved: "tables are no longer held" },
  copy_stalled: { firing: "copies make no headway", resolved: "copies are no longer stalled" },
  lag: { firing: "lag is past its limit", resolved: "lag is within its limit again" },
  retained_wal: { firing: "retained WAL is past its limit", resolved: "retained WAL is within its limit again" },
  pgbouncer_paused: { firing: "a PgBouncer is still paused", resolved: "no PgBouncer is paused any more" },
  verify_difference: { firing: "verify found a difference", resolved: "verify no longer shows a difference" },
};

const OTHER_ENDINGS = {
  deleted: "the source was deleted",
  cut_over: "the source was cut over",
  turned_off: "that alert was turned off",
};

export type Ending = "cleared" | keyof typeof OTHER_ENDINGS;

/** Text from a database can neither begin a line of its own nor fill the message. */
export function oneLine(text: string): string {
  const characters = Array.from(text.slice(0, 2 * LINE_CHARS_MAX + 1).replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]+/gu, " "));
  return characters.length > LINE_CHARS_MAX ? `${characters.slice(0, LINE_CHARS_MAX).join("")}…` : characters.join("");
}

export function firingNotice(group: Group): Notice {
  const [{ kind, source }] = group;
  const lines = linesOf(group, ({ table, detail }) => (table ? `${table}: ${detail}` : detail));
  return notice(group, "firing", [`[FIRING] ${source}: ${HEADLINES[kind].firing}`, ...lines], true);
}

export function resolvedNotice(group: Group, ending: Ending, areOthersFiring: boolean): Notice {
  const [{ kind, source }] = group;
  const { firing, resolved } = HEADLINES[kind];
  const headline = ending === "cleared" ? resolved : `"${firing}" has ended, since ${OTHER_ENDINGS[ending]}`;
  const lines = linesOf(group, ({ table }) => table);
  return notice(group, "resolved", [`[RESOLVED] ${source}: ${headline}`, ...lines], areOthersFiring);
}

export function testNotice(): Notice {
  const id = randomUUID();
  return {
    lines: ["[TEST] Tidemark's alerts will arrive here."],
    alert: { id, status: "test", kind: null, source: null },
    group: { key: `test/${id}`, isFiring: false },
  };
}

function linesOf(group: Group, line: (alert: AlertRow) => string): string[] {
  const unnamed = group.length - TABLES_NAMED_MAX;
  return [...group.slice(0, TABLES_NAMED_MAX).map(line), unnamed > 0 ? `and ${unnamed} more` : ""].filter(Boolean);
}

function notice([first]: Group, status: "firing" | "resolved", lines: readonly string[], isFiring: boolean): Notice {
  const { sourceId, source, kind } = first;
  return {
    lines: lines.map(oneLine),
    alert: { id: randomUUID(), status, kind, source },
    group: { key: `${sourceId}/${kind}`, isFiring },
  };
}
