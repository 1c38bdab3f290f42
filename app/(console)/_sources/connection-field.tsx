"use client";

import type { ChangeEvent, KeyboardEvent, ReactNode } from "react";
import { Badge } from "@/app/_ui/badge";
import { Button } from "@/app/_ui/button";
import { Disclosure } from "@/app/_ui/disclosure";
import { Segmented, TextArea, TextField } from "@/app/_ui/inputs";
import { LevelIcon } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import { SERVICES } from "@/lib/domain/hosted-services";
import type { ConnectionView } from "@/lib/domain/views/view";
import type { ConnectionState, Draft } from "./connection-input";
import { addressOf } from "./figures";

const SSL_MODES = {
  default: "Default",
  disable: "disable",
  require: "require",
  "verify-ca": "verify-ca",
  "verify-full": "verify-full",
};

export const PASSWORD_FILE_FIELD = {
  label: "Name of the file",
  help: "A file in the folder that Tidemark was given as --password-dir. It is read at each connect, in place of a password.",
};

interface ConnectionFieldProps {
  label: string;
  help: string;
  connection: ConnectionState;
  /** Connection strings to fill in with a press, by the button's label. */
  offers?: Record<string, string> | null;
}

export function ConnectionField({ label, help, connection, offers }: ConnectionFieldProps): ReactNode {
  const { draft, query, server, change } = connection;

  function check(): void {
    change({}, true);
    if (query.isError) void query.refetch();
  }

  function checkOnEnter({ key }: KeyboardEvent): void {
    if (key === "Enter") check();
  }

  return (
    <div role="group" aria-label={`${label} connection`} className="space-y-2.5">
      <div className="flex flex-wrap items-end justify-between gap-2">
        <div className="min-w-0 flex-1 basis-64">
          <h3 className="font-semibold">{label}</h3>
          <p className="text-[13px] wrap-anywhere text-muted">{help}</p>
        </div>
        <Segmented
          label={`${label}, given as`}
          value={draft.form}
          options={{ string: "One string", fields: "Separate fields" }}
          onChange={(form) => {
            change({ form }, false);
          }}
        />
      </div>
      {draft.form === "string" ? (
        <TextField
          isLabelHidden
          label={label}
          placeholder="postgresql://role:password@host:5432/database"
          className="font-mono text-[13px]"
          value={draft.url}
          onChange={({ target, nativeEvent }) => {
            change({ url: target.value }, (nativeEvent as InputEvent).inputType === "insertFromPaste");
          }}
          onBlur={() => {
            change({}, true);
          }}
          onKeyDown={checkOnEnter}
        />
      ) : (
        <AddressFields connection={connection} onKeyDown={checkOnEnter} />
      )}
      <Disclosure title={<span className="text-[13px] leading-5">TLS and certificates</span>}>
        <TlsFields connection={connection} />
      </Disclosure>
      <Disclosure title={<span className="text-[13px] leading-5">Password from a file</span>}>
        <TextField
          {...PASSWORD_FILE_FIELD}
          {...binderOf(connection, "login")("password_file")}
          onKeyDown={checkOnEnter}
        />
      </Disclosure>
      <div className="flex min-h-8 flex-wrap items-center gap-2">
        <div role="status" className="mr-auto min-w-0">
          {server ? (
            <Understood server={server} />
          ) : (
            <Button small busy={query.isFetching} disabled={connection.isBlank} onClick={check}>
              {query.isFetching ? "Connecting…" : "Connect"}
            </Button>
          )}
        </div>
        {Object.entries(offers ?? {})
          .filter(([, url]) => url !== draft.url)
          .map(([offer, url]) => (
            <Button
              key={offer}
              small
              variant="quiet"
              className="underline underline-offset-2"
              onClick={() => {
                change({ form: "string", url }, true);
              }}
            >
              {offer}
            </Button>
          ))}
      </div>
      <RequestError error={query.error} />
    </div>
  );
}

interface Binding {
  value: string;
  onChange: (event: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) => void;
}

function binderOf<Part extends "address" | "tls" | "login">(
  { draft, change }: ConnectionState,
  part: Part,
): (field: keyof Draft[Part]) => Binding {
  return (field) => ({
    value: String(draft[part][field]),
    onChange: ({ target }) => {
      change({ [part]: { ...draft[part], [field]: target.value } }, false);
    },
  });
}

function AddressFields({
  connection,
  onKeyDown,
}: {
  connection: ConnectionState;
  onKeyDown: (event: KeyboardEvent) => void;
}): ReactNode {
  const bind = binderOf(connection, "address");
  return (
    <div className="grid grid-cols-2 gap-3 sm:grid-cols-3" onKeyDown={onKeyDown}>
      <div className="col-span-2">
        <TextField label="Host" placeholder="db.example.com" {...bind("host")} />
      </div>
      <TextField label="Port" placeholder="5432" inputMode="numeric" {...bind("port")} />
      <TextField label="Database" {...bind("database")} />
      <TextField label="Role" {...bind("user")} />
      <TextField label="Password" type="password" autoComplete="new-password" {...bind("password")} />
    </div>
  );
}

function TlsFields({ connection }: { connection: ConnectionState }): ReactNode {
  const bind = binderOf(connection, "tls");
  const { tls } = connection.draft;
  const certificate = "-----BEGIN CERTIFICATE-----";
  return (
    <>
      <p className="text-[13px] text-muted">
        Paste each file’s text. What you set here overrides the connection string; verify-full is the mode that proves
        who the server is.
      </p>
      <Segmented<string>
        isTight
        label="TLS mode"
        value={tls.sslmode || "default"}
        options={SSL_MODES}
        onChange={(mode) => {
          connection.change({ tls: { ...tls, sslmode: mode === "default" ? "" : mode } }, false);
        }}
      />
      <TextArea
        label="Certificate of the server’s authority"
        setting="sslrootcert"
        placeholder={certificate}
        {...bind("sslrootcert")}
      />
      <div className="grid gap-3 sm:grid-cols-2">
        <TextArea label="Client certificate" setting="sslcert" placeholder={certificate} {...bind("sslcert")} />
        <TextArea label="Client key" setting="sslkey" placeholder="-----BEGIN PRIVATE KEY-----" {...bind("sslkey")} />
      </div>
      {tls.sslkey.includes("ENCRYPTED") && (
        <TextField label="Passphrase of the key" type="password" autoComplete="new-password" {...bind("sslpassword")} />
      )}
    </>
  );
}

function Understood({ server }: { server: ConnectionView }): ReactNode {
  return (
    <div className="flex flex-wrap items-center gap-1.5 text-[13px]">
      <span className="mr-1 flex gap-1.5 leading-5 wrap-anywhere">
        <LevelIcon level="ok" />
        {addressOf(server)} as {server.role}
      </span>
      <Badge tone="idle">PostgreSQL {server.version}</Badge>
      {server.service && <Badge tone="idle">{SERVICES[server.service].title}</Badge>}
      <Badge tone={server.is_physical_replica ? "busy" : "idle"}>
        {server.is_physical_replica ? "Standby" : "Primary"}
      </Badge>
      <Badge tone={server.tls ? "good" : "idle"}>{server.tls ? "TLS" : "No TLS"}</Badge>
    </div>
  );
}
