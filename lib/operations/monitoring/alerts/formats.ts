/** A notice in the form that each service documents. Text from a database can mention nobody and mark nothing up. No I/O. */
import type { AlertKind, SlackMessage, WebhookFormat, WebhookMessage } from "../../../domain/alerts";
import type { Notice } from "./messages";

const DISCORD_CHARS_MAX = 2000;
const DISCORD_SUPPRESS_EMBEDS = 4;
const PAGERDUTY_SUMMARY_CHARS_MAX = 1024;

const SEVERITIES: Record<AlertKind, "critical" | "error" | "warning"> = {
  source_failed: "critical",
  pgbouncer_paused: "critical",
  source_stalled: "error",
  table_held: "error",
  copy_stalled: "error",
  verify_difference: "error",
  lag: "warning",
  retained_wal: "warning",
};

const TEAMS_COLORS = { firing: "Attention", resolved: "Good", test: "Default" };

/** Counts UTF-16 units, which are never fewer than characters, and splits no pair of them. */
function clip(text: string, unitsMax: number): string {
  return text.length > unitsMax ? `${text.slice(0, unitsMax - 1).replace(/\p{Cs}$/u, "")}…` : text;
}

/** Slack reads mentions and links between angle brackets even with `mrkdwn` off, and has just these three escapes. */
function slack({ lines, alert }: Notice): SlackMessage[] {
  const text = lines.join("\n").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return [{ text, mrkdwn: false, unfurl_links: false, unfurl_media: false, alert }];
}

/** Markdown cannot be turned off. Each line gets its share of the length, so that no table goes unnamed. */
function discord({ lines }: Notice): WebhookMessage[] {
  const share = Math.floor(DISCORD_CHARS_MAX / lines.length) - 1;
  const content = lines.map((line) => clip(line.replace(/[\\*_~`|<>[\]]|^[#-]/g, "\\$&"), share)).join("\n");
  return [{ content, allowed_mentions: { parse: [] }, flags: DISCORD_SUPPRESS_EMBEDS }];
}

/** An Adaptive Card. Unlike a TextBlock, a TextRun reads no Markdown. */
function teams({ lines, alert }: Notice): WebhookMessage[] {
  const headline = { weight: "Bolder", color: TEAMS_COLORS[alert.status] };
  const body = lines.map((text, place) => ({
    type: "RichTextBlock",
    inlines: [{ type: "TextRun", text, ...(place === 0 && headline) }],
  }));
  const $schema = "http://adaptivecards.io/schemas/adaptive-card.json";
  const content = { $schema, type: "AdaptiveCard", version: "1.2", body };
  const card = { contentType: "application/vnd.microsoft.card.adaptive", contentUrl: null, content };
  return [{ type: "message", attachments: [card] }];
}

/**
 * Events API v2. A source's trouble of one kind is one alert there, which stays open while any of its tables fires. A test
 * leaves none open. The routing key is a secret, so it is added only as an event is sent.
 */
function pagerduty({ lines, alert, group }: Notice): WebhookMessage[] {
  const dedup_key = `tidemark/${group.key}`;
  const resolve = { event_action: "resolve", dedup_key };
  if (alert.status === "resolved") return group.isFiring ? [] : [resolve];
  const payload = {
    summary: clip(lines.slice(0, 2).join(". "), PAGERDUTY_SUMMARY_CHARS_MAX),
    source: alert.source ?? "tidemark",
    severity: alert.kind ? SEVERITIES[alert.kind] : "info",
    class: alert.kind ?? "test",
    custom_details: { text: lines.join("\n") },
  };
  const trigger = { event_action: "trigger", dedup_key, client: "Tidemark", payload };
  return alert.status === "test" ? [trigger, resolve] : [trigger];
}

const FORMATS: Record<WebhookFormat, (notice: Notice) => WebhookMessage[]> = { slack, discord, teams, pagerduty };

export function formatNotices(format: WebhookFormat, notices: readonly Notice[]): WebhookMessage[] {
  return notices.flatMap(FORMATS[format]);
}
