"use client";

import { Send } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useAction, useLive } from "@/app/_client/queries";
import { Badge } from "@/app/_ui/badge";
import { Button } from "@/app/_ui/button";
import { countOf, formatMoment } from "@/app/_ui/format";
import { Segmented, TextField } from "@/app/_ui/inputs";
import { Notice } from "@/app/_ui/notice";
import { errorAt, RequestError } from "@/app/_ui/request-error";
import { Empty, Loaded } from "@/app/_ui/states";
import { PAGERDUTY_URL, type WebhookFormat, type WebhookListView, type WebhookView } from "@/lib/domain/alerts";
import { createWebhookAction, deleteWebhookAction, testWebhookAction } from "./actions";
import { ConfirmedRemoval } from "./confirmed-removal";
import { Entry } from "./entry";
import { EntryForm, ListSection } from "./list-section";

const FORMAT_NAMES: Record<WebhookFormat, string> = {
  slack: "Slack",
  discord: "Discord",
  teams: "Teams",
  pagerduty: "PagerDuty",
};

const URL_SECRECY = "It is stored encrypted. Only its host is shown again.";

const URL_FIELDS: Record<WebhookFormat, { placeholder: string; help: string }> = {
  slack: {
    placeholder: "https://hooks.slack.com/services/…",
    help: `An incoming webhook, or a receiver of your own. ${URL_SECRECY}`,
  },
  discord: { placeholder: "https://discord.com/api/webhooks/…", help: `A channel’s webhook. ${URL_SECRECY}` },
  teams: { placeholder: "https://…", help: `Of a workflow that posts a webhook’s cards to a channel. ${URL_SECRECY}` },
  pagerduty: {
    placeholder: PAGERDUTY_URL,
    help: "Optional. An account in the EU region uses events.eu.pagerduty.com.",
  },
};

export function WebhooksSection(): ReactNode {
  const query = useLive<WebhookListView>("/webhooks", 2000);
  return (
    <ListSection
      title="Webhooks"
      description="Each is sent every alert, in the form of Slack, Discord, Microsoft Teams or PagerDuty."
      addLabel="Add webhook"
      AddDialog={AddWebhookDialog}
    >
      <Loaded query={query} loading="Loading the webhooks…">
        {({ webhooks }) =>
          webhooks.length === 0 ? (
            <Empty>No webhooks yet, so alerts go only to the log.</Empty>
          ) : (
            <ul>
              {webhooks.map((webhook) => (
                <WebhookEntry key={webhook.name} webhook={webhook} />
              ))}
            </ul>
          )
        }
      </Loaded>
    </ListSection>
  );
}

function WebhookEntry({ webhook }: { webhook: WebhookView }): ReactNode {
  const { name, format, host, last_attempt_at, last_error, queued, abandoned } = webhook;
  const test = useAction(testWebhookAction, last_error ? "failing" : "working");
  const facts = [
    FORMAT_NAMES[format],
    host,
    last_attempt_at ? `${last_error ? "Failed" : "Delivered"} ${formatMoment(last_attempt_at)}` : "Nothing sent yet",
    queued > 0 && `${countOf(queued, "message")} waiting`,
    abandoned > 0 && `${countOf(abandoned, "message")} given up`,
    last_error,
  ];
  return (
    <Entry
      title={
        <>
          {name}
          {last_error && <Badge tone="bad">Failing</Badge>}
        </>
      }
      facts={facts.filter(Boolean).join(" · ")}
      actions={
        <>
          <Button
            small
            icon={Send}
            aria-label={`Send a test to ${name}`}
            busy={test.isPending}
            onClick={() => {
              test.mutate(name);
            }}
          >
            Send a test
          </Button>
          <ConfirmedRemoval
            verb="Delete"
            name={name}
            effect="It gets no more alerts, not even those that are waiting for it. Tidemark forgets its secrets."
            action={deleteWebhookAction}
          />
        </>
      }
    >
      <RequestError error={test.error} />
      {test.isSuccess && (
        <div role="status">
          <Notice level="ok" title="The test was delivered." />
        </div>
      )}
    </Entry>
  );
}

function AddWebhookDialog({ onClose }: { onClose: () => void }): ReactNode {
  const creation = useAction(createWebhookAction);
  const [format, setFormat] = useState<WebhookFormat>("slack");
  return (
    <EntryForm
      title="Add a webhook"
      description="Alerts hold the names of sources and tables, and the databases’ error messages."
      submitLabel="Add"
      busy={creation.isPending}
      onSubmit={(form) => {
        const [name, url, routing_key] = ["name", "url", "routing_key"].map(
          (field) => ((form.get(field) ?? "") as string).trim() || undefined,
        );
        creation.mutate({ name, format, url, routing_key }, { onSuccess: onClose });
      }}
      onClose={onClose}
    >
      <Segmented isTight label="Service" value={format} options={FORMAT_NAMES} onChange={setFormat} />
      {format === "pagerduty" && (
        <TextField
          label="Integration key"
          name="routing_key"
          help="Of an Events API v2 integration. It is stored encrypted, and never shown again."
          error={errorAt(creation.error, "routing_key")}
          required
        />
      )}
      <TextField
        label="URL"
        name="url"
        inputMode="url"
        {...URL_FIELDS[format]}
        error={errorAt(creation.error, "url")}
        required={format !== "pagerduty"}
      />
      <TextField
        label="Name"
        name="name"
        help="Optional. Read-only tokens see it in the metrics."
        error={errorAt(creation.error, "name")}
      />
      <RequestError error={creation.error} fields={["url", "name", "routing_key"]} />
    </EntryForm>
  );
}
