import type { UseQueryResult } from "@tanstack/react-query";
import { useDraft } from "@/app/_client/drafts";
import { useLookup } from "@/app/_client/queries";
import type { ConnectionInput } from "@/lib/domain/source/connection-fields";
import type { ConnectionView } from "@/lib/domain/views/view";

const EMPTY = {
  form: "string" as "string" | "fields",
  url: "",
  address: { host: "", port: "", database: "", user: "", password: "" },
  tls: { sslmode: "", sslrootcert: "", sslcert: "", sslkey: "", sslpassword: "" },
  login: { password_file: "" },
};

/** What is typed stays when the user looks at the other form and comes back. */
export type Draft = typeof EMPTY;

export interface ConnectionState {
  draft: Draft;
  isBlank: boolean;
  /** The draft once the user is done with it. A half-typed one would send its password to the wrong host. */
  value: ConnectionInput | null;
  query: UseQueryResult<ConnectionView>;
  /** What answered at `value`. */
  server: ConnectionView | undefined;
  change: (changes: Partial<Draft>, isDone: boolean) => void;
}

/** With a `draftKey`, what was entered outlasts the page. */
export function useConnection(draftKey: string | null = null): ConnectionState {
  const [{ draft, isDone }, setState] = useDraft(draftKey, { draft: EMPTY, isDone: false });
  const isBlank = (draft.form === "string" ? draft.url : draft.address.host).trim() === "";
  const password = draft.login.password_file.trim() ? "" : draft.address.password;
  const place = draft.form === "string" ? { url: draft.url } : { ...draft.address, password };
  const value = isDone && !isBlank ? { ...place, ...draft.tls, ...draft.login } : null;
  const query = useLookup<ConnectionView>(value && "/connections/inspect", { url: value });
  return {
    draft,
    isBlank,
    value,
    query,
    server: query.data,
    change: (changes, isDone) => {
      setState((state) => ({ draft: { ...state.draft, ...changes }, isDone }));
    },
  };
}
