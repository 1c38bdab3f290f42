"use client";

import { createContext, use, useEffect, useState, type Dispatch, type ReactNode, type SetStateAction } from "react";

const DraftsContext = createContext(new Map<string, unknown>());

/** Drafts may hold passwords, so they live in memory alone, and only until a reload or a sign-out. */
export function DraftsProvider({ children }: { children: ReactNode }): ReactNode {
  const [drafts] = useState(() => new Map<string, unknown>());
  return <DraftsContext value={drafts}>{children}</DraftsContext>;
}

/** State that is there again when the user comes back to the page. `key` is `form/part`; null keeps nothing. */
export function useDraft<Value>(key: string | null, initial: Value): [Value, Dispatch<SetStateAction<Value>>] {
  const drafts = use(DraftsContext);
  const [value, setValue] = useState(() => (key !== null && drafts.has(key) ? (drafts.get(key) as Value) : initial));
  useEffect(() => {
    if (key !== null) drafts.set(key, value);
  }, [drafts, key, value]);
  return [value, setValue];
}

/** Gives the way to make a form start afresh when it is next drawn anew. */
export function useDiscardDraft(form: string): () => void {
  const drafts = use(DraftsContext);
  return () => {
    for (const key of drafts.keys()) if (key.startsWith(`${form}/`)) drafts.delete(key);
  };
}

/** Has the browser ask before it unloads the page, which ends every draft. */
export function useUnloadWarning(hasWork: boolean): void {
  useEffect(() => {
    if (!hasWork) return;
    const warn = (event: Event): void => {
      event.preventDefault();
    };
    addEventListener("beforeunload", warn);
    return () => {
      removeEventListener("beforeunload", warn);
    };
  }, [hasWork]);
}
