"use client";

import { type ReactNode, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { sourcePath, useAction, useLookup } from "@/app/_client/queries";
import { recoverSourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { TextField } from "@/app/_ui/inputs";
import { Notice, RequestError } from "@/app/_ui/notice";
import { Loading } from "@/app/_ui/states";
import type { RecoveryMethod, RecoveryView } from "@/lib/domain/standby-view";
import { addressOf } from "../../_sources/figures";

const METHODS = {
  continue: { level: "ok", title: "The source can continue with no copy.", effect: null, button: "Continue streaming" },
  resnapshot: {
    level: "warning",
    title: "Every table must be refreshed onto a new slot.",
    effect:
      "Readers keep the old rows until each table has been refreshed. Rows that only the destination has are then deleted, so save those you need first.",
    button: "Refresh every table",
  },
} as const;

export function RecoverDialog({ source, onClose }: { source: LiveSource; onClose: () => void }): ReactNode {
  const { name, definition } = source;
  const [typed, setTyped] = useState({ upstream_url: "", primary_url: "" });
  // A half-typed address would send its password to the wrong host, so only those that were submitted are tried.
  const [checked, setChecked] = useState(typed);
  const addresses = Object.fromEntries(Object.entries(checked).filter(([, url]) => url.trim() !== ""));
  const plan = useLookup<RecoveryView>(`${sourcePath(name)}/recover`, { ...addresses, dry_run: true });
  const recovery = useAction((expected_method: RecoveryMethod) =>
    recoverSourceAction(name, { ...addresses, expected_method }),
  );
  const isCurrent = typed === checked;
  const decision = isCurrent && !plan.isFetching && !plan.isError ? plan.data : undefined;

  function submit(): void {
    if (decision) {
      recovery.mutate(decision.method, { onSuccess: onClose, onError: () => void plan.refetch() });
      return;
    }
    recovery.reset();
    if (JSON.stringify(typed) === JSON.stringify(checked)) void plan.refetch();
    setChecked(typed);
  }

  const field = (key: keyof typeof typed, label: string, help: string): ReactNode => (
    <TextField
      label={label}
      help={help}
      placeholder="postgresql://role:password@host:5432/database"
      className="font-mono text-[13px]"
      value={typed[key]}
      onChange={(event) => {
        setTyped({ ...typed, [key]: event.target.value });
      }}
      onKeyDown={(event) => {
        if (event.key === "Enter" && !decision) submit();
      }}
    />
  );

  return (
    <Modal
      title={`Recover ${name}`}
      description="Tidemark continues where it can prove that no change was lost or invented, and otherwise refreshes every table. Nothing changes until you confirm."
      onClose={onClose}
      actions={
        <Button variant="primary" busy={recovery.isPending || (isCurrent && plan.isFetching)} onClick={submit}>
          {decision ? METHODS[decision.method].button : "Check"}
        </Button>
      }
    >
      {field("upstream_url", "New upstream address", `Leave it empty to stay with ${addressOf(definition.upstream)}.`)}
      {field(
        "primary_url",
        "New primary address",
        `Used only if the upstream is a standby.${definition.primary ? ` Leave it empty to stay with ${addressOf(definition.primary)}.` : ""}`,
      )}
      {isCurrent && (plan.isFetching ? <Loading>Comparing the servers…</Loading> : <RequestError error={plan.error} />)}
      <div role="status" className="empty:hidden">
        {decision && <Decision {...decision} />}
      </div>
      <RequestError error={recovery.error} />
    </Modal>
  );
}

function Decision({ method, reason }: RecoveryView): ReactNode {
  const { level, title, effect } = METHODS[method];
  return (
    <Notice level={level} title={title}>
      <p>{reason}</p>
      {effect && <p>{effect}</p>}
    </Notice>
  );
}
