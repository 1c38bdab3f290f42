import { Option, type Command } from "commander";
import {
  WEBHOOK_FORMATS,
  type WebhookDeletionView,
  type WebhookFormat,
  type WebhookListView,
  type WebhookTestView,
  type WebhookView,
} from "../../domain/alerts";
import { segment } from "./api";
import { readSecretOption } from "./definition-options";
import { columns, shortTime } from "./text";
import { action, addVerb, examplesHelp, type Client } from "./verb";

interface CreateOptions {
  format: WebhookFormat;
  to?: string;
  routingKey?: string;
}

const EXAMPLES = [
  "tidemark webhook create ops --format discord --to env:DISCORD_URL",
  "tidemark webhook create on-call --format pagerduty --routing-key env:PAGERDUTY_KEY",
];

async function createWebhook({ api, terminal }: Client, name: string, options: CreateOptions): Promise<void> {
  const read = async (flag: string, what: string, given?: string): Promise<string | undefined> =>
    given === undefined
      ? undefined
      : readSecretOption(
          { flag, what, prompt: `The ${what}`, hint: "Give it, or env:NAME, or - to type it." },
          given,
          terminal,
        );
  const url = await read("to", "URL", options.to);
  const routing_key = await read("routing-key", "routing key", options.routingKey);
  const created = await api.send<WebhookView>("POST", "/webhooks", { name, format: options.format, url, routing_key });
  terminal.result(created, [`Created ${created.name}, which sends to ${created.host}.`]);
}

export function addWebhookVerbs(program: Command): void {
  const webhook = program
    .command("webhook")
    .description("create, list, test and delete the webhooks that alerts go to")
    .addHelpText("after", examplesHelp(EXAMPLES));

  addVerb(webhook, "create <name>", "send alerts to Slack, Discord, Microsoft Teams or PagerDuty", EXAMPLES)
    .addOption(
      new Option("--format <service>", "whose form the messages have").choices(WEBHOOK_FORMATS).default("slack"),
    )
    .option("--to <url>", "where to send them; also env:NAME or -")
    .option("--routing-key <key>", "PagerDuty's integration key; also env:NAME or -")
    .action(action(createWebhook));

  addVerb(webhook, "list", "list the webhooks", ["tidemark webhook list"]).action(
    action(async ({ api, terminal }) => {
      const answer = await api.get<WebhookListView>("/webhooks");
      const rows = answer.webhooks.map(({ name, format, host, queued, last_attempt_at, last_error }) => [
        name,
        format,
        host,
        String(queued),
        last_attempt_at ? `${shortTime(last_attempt_at)} ${last_error ?? "delivered"}` : "never",
      ]);
      const head = ["WEBHOOK", "FORMAT", "HOST", "QUEUED", "LAST ATTEMPT"];
      terminal.result(answer, rows.length > 0 ? columns(head, rows) : ["There are no webhooks."]);
    }),
  );

  addVerb(webhook, "test <webhook-name>", "send a test message", ["tidemark webhook test ops"]).action(
    action(async ({ api, terminal }, name: string) => {
      const answer = await api.send<WebhookTestView>("POST", `/webhooks/${segment(name)}/test`);
      terminal.result(answer, ["The test was delivered."]);
    }),
  );

  addVerb(webhook, "delete <webhook-name>", "delete a webhook, and the messages that wait for it", [
    "tidemark webhook delete ops",
  ]).action(
    action(async ({ api, terminal }, name: string) => {
      const answer = await api.send<WebhookDeletionView>("DELETE", `/webhooks/${segment(name)}`);
      terminal.result(answer, [`Deleted ${answer.deleted}.`]);
    }),
  );
}
