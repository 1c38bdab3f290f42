"use client";

import { Send } from "lucide-react";
import type { ReactNode } from "react";
import { useAction, useLive } from "@/app/_client/queries";
import { Badge } from "@/app/_ui/badge";
import { Button } from "@/app/_ui/button";
import { countOf, formatMoment } from "@/app/_ui/format";
import { TextField } from "@/app/_ui/inputs";
import { Notice } from "@/app/_ui/notice";
import { errorAt, RequestError } from "@/app/_ui/request-error";
import { Empty, Loaded } from "@/app/_ui/states";
import type { WebhookListView, WebhookView } from "@/lib/domain/alerts";
import { createWebhookAction, deleteWebhookAction, testWebhookAction } from "./actions";
import { ConfirmedRemoval } from "./confirmed-removal";
import { Entry } from "./entry";
import { EntryForm, ListSection } from "./list-section";

export function WebhooksSection(): ReactNode {
  const query = useLive<WebhookListView>("/webhooks", 2000);
  return (
    <ListSection
      title="Webhooks"
      description="Each is sent every alert, in the form of Slack’s incoming webhooks."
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
  const { name, host, last_attempt_at, last_error, queued, abandoned } = webhook;
  const test = useAction(testWebhookAction, last_error ? "failing" : "working");
  const facts = [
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
            effect="It gets no more alerts, not even those that are waiting for it. Tidemark forgets its URL."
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
  return (
    <EntryForm
      title="Add a webhook"
      description="Alerts hold the names of sources and tables, and the databases’ error messages."
      submitLabel="Add"
      busy={creation.isPending}
      onSubmit={(form) => {
        const name = (form.get("name") as string).trim() || undefined;
        creation.mutate({ name, url: form.get("url") as string }, { onSuccess: onClose });
      }}
      onClose={onClose}
    >
      <TextField
        label="URL"
        name="url"
        inputMode="url"
        placeholder="https://hooks.slack.com/services/…"
        help="It is stored encrypted. Only its host is shown again."
        error={errorAt(creation.error, "url")}
        required
      />
      <TextField
        label="Name"
        name="name"
        help="Optional. Read-only tokens see it in the metrics."
        error={errorAt(creation.error, "name")}
      />
      <RequestError error={creation.error} fields={["url", "name"]} />
    </EntryForm>
  );
}
