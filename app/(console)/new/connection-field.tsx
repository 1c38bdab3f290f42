"use client";

import type { UseQueryResult } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { useLookup } from "@/app/_client/queries";
import { Badge } from "@/app/_ui/badge";
import { Button } from "@/app/_ui/button";
import { TextField } from "@/app/_ui/inputs";
import { LevelIcon, RequestError } from "@/app/_ui/notice";
import type { ConnectionView } from "@/lib/domain/view";
import { addressOf } from "../_sources/figures";

export interface ConnectionInput {
  text: string;
  /** The text once the user is done with it, else empty. A half-typed one would send its password to the wrong host. */
  url: string;
  query: UseQueryResult<ConnectionView>;
  /** What answered at `url`. */
  server: ConnectionView | undefined;
  change: (text: string, isDone: boolean) => void;
}

export function useConnectionInput(): ConnectionInput {
  const [{ text, isDone }, setState] = useState({ text: "", isDone: false });
  const url = isDone ? text.trim() : "";
  const query = useLookup<ConnectionView>(url ? "/connections/inspect" : null, { url });
  return {
    text,
    url,
    query,
    server: query.data,
    change: (text, isDone) => {
      setState({ text, isDone });
    },
  };
}

interface ConnectionFieldProps {
  label: string;
  help: string;
  input: ConnectionInput;
  /** Connection strings to fill in with a press, by the button's label. */
  offers: Record<string, string> | null;
}

export function ConnectionField({ label, help, input, offers }: ConnectionFieldProps): ReactNode {
  const { text, query, server, change } = input;

  function check(): void {
    change(text, true);
    if (query.isError) void query.refetch();
  }

  return (
    <div role="group" aria-label={`${label} connection`} className="space-y-2">
      <TextField
        label={label}
        help={help}
        placeholder="postgresql://role:password@host:5432/database"
        className="font-mono text-[13px]"
        value={text}
        onChange={({ target, nativeEvent }) => {
          change(target.value, (nativeEvent as InputEvent).inputType === "insertFromPaste");
        }}
        onBlur={() => {
          change(text, true);
        }}
        onKeyDown={({ key }) => {
          if (key === "Enter") check();
        }}
      />
      <div className="flex min-h-8 flex-wrap items-center gap-2">
        <div role="status" className="mr-auto min-w-0">
          {server ? (
            <Understood server={server} />
          ) : (
            <Button small busy={query.isFetching} disabled={text.trim() === ""} onClick={check}>
              {query.isFetching ? "Connecting…" : "Connect"}
            </Button>
          )}
        </div>
        {Object.entries(offers ?? {})
          .filter(([, url]) => url !== text)
          .map(([offer, url]) => (
            <Button
              key={offer}
              small
              variant="quiet"
              className="underline underline-offset-2"
              onClick={() => {
                change(url, true);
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

function Understood({ server }: { server: ConnectionView }): ReactNode {
  return (
    <div className="flex flex-wrap items-center gap-1.5 text-[13px]">
      <span className="mr-1 flex gap-1.5 leading-5 wrap-anywhere">
        <LevelIcon level="ok" />
        {addressOf(server)} as {server.role}
      </span>
      <Badge tone="idle">PostgreSQL {server.version}</Badge>
      <Badge tone={server.is_physical_replica ? "busy" : "idle"}>
        {server.is_physical_replica ? "Standby" : "Primary"}
      </Badge>
      <Badge tone={server.tls ? "good" : "idle"}>{server.tls ? "TLS" : "No TLS"}</Badge>
    </div>
  );
}
