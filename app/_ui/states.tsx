"use client";

import type { UseQueryResult } from "@tanstack/react-query";
import { LoaderCircle } from "lucide-react";
import { type ReactNode, useState } from "react";
import { formatMoment } from "./format";
import { problemOf } from "../_client/api";
import { Notice } from "./notice";
import { RequestError } from "./request-error";

export function Loading({ children }: { children: ReactNode }): ReactNode {
  return (
    <p role="status" className="flex items-center justify-center gap-2 px-4 py-10 text-muted">
      <LoaderCircle aria-hidden className="size-4 motion-safe:animate-spin" />
      {children}
    </p>
  );
}

export function Empty({ children }: { children: ReactNode }): ReactNode {
  return <p className="px-4 py-10 text-center text-muted">{children}</p>;
}

/** A query with no data forgets its error at each new try, which would make the message blink. */
export function useLastingError({ error, data }: UseQueryResult): Error | null {
  const [last, setLast] = useState(error);
  if (error && error !== last) setLast(error);
  return error ?? (data === undefined ? last : null);
}

interface LoadedProps<Data> {
  query: UseQueryResult<Data>;
  loading: string;
  children: (data: Data) => ReactNode;
}

/** Shows a query's latest data, or else why there is none. */
export function Loaded<Data>({ query, loading, children }: LoadedProps<Data>): ReactNode {
  const error = useLastingError(query);
  if (query.data !== undefined) return children(query.data);
  return error ? (
    <div className="p-4">
      <RequestError error={error} />
    </div>
  ) : (
    <Loading>{loading}</Loading>
  );
}

/** Says so while a page's figures have stopped being live. */
export function StaleBanner({ query }: { query: UseQueryResult }): ReactNode {
  if (!query.error || query.data === undefined) return null;
  return (
    <div role="alert" className="sticky top-2 z-20 rounded-lg bg-surface shadow-lg">
      <Notice level="warning" title={`${problemOf(query.error).message} Reconnecting…`}>
        What you see is from {formatMoment(query.dataUpdatedAt)}.
      </Notice>
    </div>
  );
}
