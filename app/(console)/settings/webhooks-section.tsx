"use client";

import { Plus, Send } from "lucide-react";
import { type ReactNode, useId, useState } from "react";
import { useAction, useLive } from "@/app/_client/queries";
import { Badge } from "@/app/_ui/badge";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { countOf, formatMoment } from "@/app/_ui/format";
import { TextField } from "@/app/_ui/inputs";
import { Notice, RequestError } from "@/app/_ui/notice";
import { Section } from "@/app/_ui/section";
import { Empty, Loaded } from "@/app/_ui/states";
import type { WebhookListView, WebhookView } from "@/lib/domain/alerts";
import { createWebhookAction, deleteWebhookAction, testWebhookAction } from "./actions";
import { ConfirmedRemoval } from "./confirmed-removal";
import { Entry } from "./entry";

export function WebhooksSection(): ReactNode {
  const query = useLive<WebhookListView>("/webhooks", 2000);
  const [isAdding, setAdding] = useState(false);
  return (
    <Section
      flush
      title="Webhooks"
      description="Each is sent every alert, in the form of Slack’s incoming webhooks."
      actions={
        <Button
          small
          icon={Plus}
          onClick={() => {
            setAdding(true);
          }}
        >
          Add webhook
        </Button>
      }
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
      {isAdding && (
        <AddWebhookDialog
          onClose={() => {
            setAdding(false);
          }}
        />
      )}
    </Section>
  );
}

function WebhookEntry({ webhook }: { webhook: WebhookView }): ReactNode {
  const { name, host, last_attempt_at, last_error, queued, abandoned } = webhook;
  const test = useAction(testWebhookAction);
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
  const formId = useId();
  const creation = useAction(createWebhookAction);
  return (
    <Modal
      title="Add a webhook"
      description="Alerts hold the names of sources and tables, and the databases’ error messages."
      onClose={onClose}
      actions={
        <Button type="submit" form={formId} variant="primary" busy={creation.isPending}>
          Add
        </Button>
      }
    >
      <form
        id={formId}
        className="space-y-4"
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          const name = (form.get("name") as string).trim() || undefined;
          creation.mutate({ name, url: form.get("url") as string }, { onSuccess: onClose });
        }}
      >
        <TextField
          label="URL"
          name="url"
          inputMode="url"
          placeholder="https://hooks.slack.com/services/…"
          help="It is stored encrypted. Only its host is shown again."
          required
        />
        <TextField label="Name" name="name" help="Optional. Read-only tokens see it in the metrics." />
        <RequestError error={creation.error} />
      </form>
    </Modal>
  );
}
