"use client";

import { KeyRound } from "lucide-react";
import { type ReactNode, useId, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { useAction } from "@/app/_client/queries";
import { changePasswordAction, updateSourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { labelOf } from "@/app/_ui/format";
import { Segmented, TextField } from "@/app/_ui/inputs";
import { Notice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import { Section } from "@/app/_ui/section";
import type { Endpoint } from "@/lib/domain/views/endpoint";
import { ConnectionField, PASSWORD_FILE_FIELD } from "../../../_sources/connection-field";
import { useConnection } from "../../../_sources/connection-input";
import { addressOf } from "../../../_sources/figures";

type Server = "upstream" | "primary" | "destination";

const DIALOGS = { password: PasswordDialog, connection: ConnectionDialog };

export function ConnectionsSection({ source, mayChange }: { source: LiveSource; mayChange: boolean }): ReactNode {
  const [open, setOpen] = useState<{ server: Server; what: keyof typeof DIALOGS } | null>(null);
  const [saved, setSaved] = useState<string>();
  const hasPrimary = source.upstream.is_physical_replica || source.definition.primary !== null;
  const servers: Server[] = hasPrimary ? ["upstream", "primary", "destination"] : ["upstream", "destination"];
  const Dialog = open && DIALOGS[open.what];

  const opener = (server: Server, what: keyof typeof DIALOGS): ReactNode => (
    <Button
      small
      icon={what === "password" ? KeyRound : undefined}
      aria-label={`Change ${what} of the ${server}`}
      onClick={() => {
        setSaved(undefined);
        setOpen({ server, what });
      }}
    >
      Change {what}
    </Button>
  );

  return (
    <Section
      flush
      title="Connections"
      description="After a change the source reconnects and goes on where it was, with no new copy."
    >
      <div role="status" className="px-4 pb-3 empty:p-0">
        {saved && !source.error && (
          <Notice level="ok" title={saved}>
            {source.status === "paused" && "Resume the source to use it."}
          </Notice>
        )}
      </div>
      <ul>
        {servers.map((server) => {
          const endpoint = source.definition[server];
          return (
            <li key={server} className="flex flex-wrap items-center gap-2 border-t px-4 py-3">
              <div className="min-w-0 flex-1 basis-64">
                <h3 className="font-medium">{labelOf(server)}</h3>
                <p className="text-[13px] wrap-anywhere text-muted">
                  {endpoint ? describeEndpoint(endpoint) : "Not given"}
                </p>
              </div>
              {mayChange && endpoint && opener(server, "password")}
              {mayChange && opener(server, "connection")}
            </li>
          );
        })}
      </ul>
      {Dialog && (
        <Dialog
          source={source}
          server={open.server}
          onClose={() => {
            setOpen(null);
          }}
          onSaved={() => {
            setSaved(`The ${open.server}’s ${open.what} works, and is saved.`);
            setOpen(null);
          }}
        />
      )}
    </Section>
  );
}

function describeEndpoint(endpoint: Endpoint): string {
  return `${addressOf(endpoint)} as ${endpoint.role}`;
}

interface DialogProps {
  source: LiveSource;
  server: Server;
  onSaved: () => void;
  onClose: () => void;
}

function PasswordDialog({ source, server, onSaved, onClose }: DialogProps): ReactNode {
  const formId = useId();
  const [form, setForm] = useState<"password" | "password_file">("password");
  const [typed, setTyped] = useState("");
  const saving = useAction(() => changePasswordAction(source.name, server, { [form]: typed }), `${form} ${typed}`);
  return (
    <Modal
      title={`Change the ${server}’s password`}
      description="Set it in PostgreSQL first. Tidemark tries it, and saves it only if it works. The rest of the connection stays."
      onClose={onClose}
      actions={
        <Button variant="primary" type="submit" form={formId} disabled={typed === ""} busy={saving.isPending}>
          Save password
        </Button>
      }
    >
      <form
        id={formId}
        className="space-y-3"
        onSubmit={(event) => {
          event.preventDefault();
          saving.mutate(undefined, { onSuccess: onSaved });
        }}
      >
        <TextField
          {...(form === "password"
            ? { label: "New password", type: "password", autoComplete: "new-password" }
            : PASSWORD_FILE_FIELD)}
          value={typed}
          onChange={({ target }) => {
            setTyped(target.value);
          }}
        />
        <Segmented
          label="Given as"
          value={form}
          options={{ password: "Typed here", password_file: "From a file" }}
          onChange={(next) => {
            setForm(next);
            setTyped("");
          }}
        />
      </form>
      <RequestError error={saving.error} />
    </Modal>
  );
}

function ConnectionDialog({ source, server, onSaved, onClose }: DialogProps): ReactNode {
  const connection = useConnection();
  const stored = source.definition[server];
  const saving = useAction(
    () => updateSourceAction(source.name, { [`${server}_url`]: connection.value }),
    JSON.stringify(connection.draft),
  );
  return (
    <Modal
      title={`Change the connection to the ${server}`}
      description={`For another host name, role or certificate of the same database.${server === "destination" ? "" : " After a failover, use Recover instead."}`}
      onClose={onClose}
      actions={
        <Button
          variant="primary"
          disabled={!connection.server}
          busy={saving.isPending}
          onClick={() => {
            saving.mutate(undefined, { onSuccess: onSaved });
          }}
        >
          Save connection
        </Button>
      }
    >
      <ConnectionField
        label={labelOf(server)}
        help={
          stored
            ? `It replaces ${describeEndpoint(stored)}, with its password and certificates.`
            : "None is stored yet."
        }
        connection={connection}
      />
      <RequestError error={saving.error} />
    </Modal>
  );
}
