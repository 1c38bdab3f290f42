"use client";

import { type ReactNode, useState } from "react";
import { useAction, useLive } from "@/app/_client/queries";
import { Badge } from "@/app/_ui/badge";
import { Copyable } from "@/app/_ui/copyable";
import { Modal } from "@/app/_ui/dialog";
import { formatMoment } from "@/app/_ui/format";
import { Choices, type Explained, TextField } from "@/app/_ui/inputs";
import { errorAt, RequestError } from "@/app/_ui/request-error";
import { Loaded } from "@/app/_ui/states";
import { BUILT_IN_ADMIN, type Role, type TokenListView, type TokenView, type Viewer } from "@/lib/domain/access";
import { createTokenAction, revokeTokenAction } from "./actions";
import { ConfirmedRemoval } from "./confirmed-removal";
import { Entry } from "./entry";
import { EntryForm, ListSection } from "./list-section";

const ROLE_CHOICES: Record<Role, Explained> = {
  read_only: { title: "Read-only", effect: "Sees sources, events and metrics, and changes nothing." },
  admin: { title: "Admin", effect: "Does everything, and makes and revokes tokens." },
};

export function TokensSection({ ownName }: { ownName: string }): ReactNode {
  const query = useLive<TokenListView>("/tokens", 5000);
  return (
    <ListSection
      title="Tokens"
      description="Give each person and program their own. Events then say who did what."
      addLabel="New token"
      AddDialog={NewTokenDialog}
    >
      <Loaded query={query} loading="Loading the tokens…">
        {({ tokens }) => (
          <ul>
            <Entry
              title={<TokenTitle token={BUILT_IN_ADMIN} ownName={ownName} />}
              facts="Built in. To replace it, change TIDEMARK_TOKEN or delete the data directory’s token file, and restart."
            />
            {tokens.map((token) => (
              <TokenEntry key={token.name} token={token} ownName={ownName} />
            ))}
          </ul>
        )}
      </Loaded>
    </ListSection>
  );
}

function TokenTitle({ token, ownName }: { token: Viewer; ownName: string }): ReactNode {
  return (
    <>
      {token.name}
      <Badge tone={token.role === "admin" ? "busy" : "idle"}>{ROLE_CHOICES[token.role].title}</Badge>
      {token.name === ownName && <Badge tone="good">You</Badge>}
    </>
  );
}

function TokenEntry({ token, ownName }: { token: TokenView; ownName: string }): ReactNode {
  const { name, created_at, created_by, last_used_at } = token;
  const made = `Made ${formatMoment(created_at)}${created_by === null ? "" : ` by ${created_by}`}`;
  const ownWarning = name === ownName ? " You are signed in with it." : "";
  return (
    <Entry
      title={<TokenTitle token={token} ownName={ownName} />}
      facts={`${made} · ${last_used_at ? `Last used ${formatMoment(last_used_at)}` : "Never used"}`}
      actions={
        <ConfirmedRemoval
          verb="Revoke"
          name={name}
          effect={`Programs that use it are refused from now on, and browsers are signed out. This cannot be undone.${ownWarning}`}
          action={revokeTokenAction}
        />
      }
    />
  );
}

function NewTokenDialog({ onClose }: { onClose: () => void }): ReactNode {
  const [role, setRole] = useState<Role>("read_only");
  const creation = useAction(createTokenAction);
  if (creation.isSuccess)
    return (
      <Modal
        title={`The token for ${creation.data.name}`}
        description="Copy it now. Tidemark keeps only its hash, and cannot show it again."
        closeLabel="Done"
        isShownOnce
        onClose={onClose}
        actions={null}
      >
        <Copyable text={creation.data.token} />
      </Modal>
    );
  return (
    <EntryForm
      title="New token"
      description="It opens the pages, the API, the command line and /metrics."
      submitLabel="Create"
      busy={creation.isPending}
      onSubmit={(form) => {
        creation.mutate({ name: form.get("name") as string, role });
      }}
      onClose={onClose}
    >
      <TextField
        label="Name"
        name="name"
        help="The person or program that will use it."
        error={errorAt(creation.error, "name")}
        required
      />
      <Choices label="Role" value={role} options={ROLE_CHOICES} onChange={setRole} />
      <RequestError error={creation.error} fields={["name"]} />
    </EntryForm>
  );
}
