/** The words of alerts, in a form that Slack takes. No I/O. */
import { randomUUID } from "node:crypto";
import type { AlertKind, WebhookMessage } from "../../../domain/alerts";
import type { AlertRow } from "../../../store/alerts/alerts";

/** Alerts of one source and kind. */
type Group = readonly [AlertRow, ...AlertRow[]];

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

export function firingMessage(group: Group): WebhookMessage {
  const [{ kind, source }] = group;
  const lines = linesOf(group, ({ table, detail }) => (table ? `${table}: ${detail}` : detail));
  return message([`[FIRING] ${source}: ${HEADLINES[kind].firing}`, ...lines], { status: "firing", kind, source });
}

export function resolvedMessage(group: Group, ending: Ending): WebhookMessage {
  const [{ kind, source }] = group;
  const { firing, resolved } = HEADLINES[kind];
  const headline = ending === "cleared" ? resolved : `"${firing}" has ended, since ${OTHER_ENDINGS[ending]}`;
  const lines = linesOf(group, ({ table }) => table);
  return message([`[RESOLVED] ${source}: ${headline}`, ...lines], { status: "resolved", kind, source });
}

export function testMessage(): WebhookMessage {
  return message(["[TEST] Tidemark's alerts will arrive here."], { status: "test", kind: null, source: null });
}

function linesOf(group: Group, line: (alert: AlertRow) => string): string[] {
  const unnamed = group.length - TABLES_NAMED_MAX;
  return [...group.slice(0, TABLES_NAMED_MAX).map(line), unnamed > 0 ? `and ${unnamed} more` : ""].filter(Boolean);
}

/** Slack reads mentions and links between angle brackets even with `mrkdwn` off, and has just these three escapes. */
function message(lines: readonly string[], alert: Omit<WebhookMessage["alert"], "id">): WebhookMessage {
  return {
    text: lines.map(oneLine).join("\n").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"),
    mrkdwn: false,
    unfurl_links: false,
    unfurl_media: false,
    alert: { id: randomUUID(), ...alert },
  };
}
