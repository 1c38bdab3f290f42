import {
  keepPreviousData,
  skipToken,
  type UseMutationResult,
  useQuery,
  useQueryClient,
  type UseQueryResult,
} from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import type { SourceChangesView } from "@/lib/domain/views/dashboard-view";
import { DASHBOARD, poll, read, unwrap } from "./api";
import { applyChanges, type LiveSource } from "./live-source";
import type { ActionResult } from "./protocol";
import { useSingleMutation } from "./single-mutation";

const LIVE = "live";

/** Often enough that a worker's report is on the page within a second, the request and the drawing included. */
export const STATUS_POLL_MS = 500;
/** Long enough for the next of a source's pages to start from what this one knew. */
const SOURCE_KEPT_MS = 3000;

/** What Tidemark's store holds at `path`, kept current. While a new path loads, the last one's answer stays. */
export function useLive<Answer>(path: string, intervalMs = 1000): UseQueryResult<Answer> {
  return useQuery({
    queryKey: [LIVE, path],
    queryFn: ({ signal }) => poll<Answer>(path, signal),
    refetchInterval: intervalMs,
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
}

export function useLiveSource(name: string): UseQueryResult<LiveSource> {
  return useQuery({
    queryKey: [LIVE, "source", name],
    queryFn: async ({ client, queryKey, signal }) => {
      const known = client.getQueryData<LiveSource>(queryKey);
      const path = `${DASHBOARD}${sourcePath(name)}?cursor=${known?.cursor ?? ""}`;
      return applyChanges(known, await poll<SourceChangesView>(path, signal));
    },
    refetchInterval: STATUS_POLL_MS,
    structuralSharing: false,
    gcTime: SOURCE_KEPT_MS,
  });
}

/** A question that makes Tidemark connect to a user's server, and so is asked once. A null path asks nothing yet. */
export function useLookup<Answer>(path: string | null, body?: unknown): UseQueryResult<Answer> {
  return useQuery({
    queryKey: ["lookup", path, body],
    queryFn: path === null ? skipToken : ({ signal }): Promise<Answer> => read(path, signal, body),
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
}

/**
 * Runs a server action. It counts as done once the live reads show how things stand. Its outcome is forgotten when
 * `circumstances` next change, so that no notice outlives its cause.
 */
export function useAction<Value, Input = void>(
  action: (input: Input) => Promise<ActionResult<Value>>,
  circumstances = "",
): UseMutationResult<Value, Error, Input> {
  const client = useQueryClient();
  const mutation = useSingleMutation({
    mutationFn: (input: Input) => unwrap(action(input)),
    onSettled: () => client.invalidateQueries({ queryKey: [LIVE] }),
  });
  const { isError, isSuccess, reset } = mutation;
  const circumstancesOfOutcome = useRef<string | null>(null);
  useEffect(() => {
    if (!isError && !isSuccess) circumstancesOfOutcome.current = null;
    else if ((circumstancesOfOutcome.current ??= circumstances) !== circumstances) reset();
  }, [isError, isSuccess, circumstances, reset]);
  return mutation;
}

/** A source's page, and its place in the API. */
export function sourcePath(name: string): string {
  return `/sources/${encodeURIComponent(name)}`;
}

/** Its tab "Verify and cutover", and what that reads in the API. */
export function migrationPath(name: string): string {
  return `${sourcePath(name)}/migration`;
}

/** The rules in its settings. With a table, the one that covers it is opened. */
export function rulesPath(name: string, table?: string): string {
  return `${sourcePath(name)}/settings${table === undefined ? "" : `?rule=${encodeURIComponent(table)}`}#rules`;
}

export function tablePath(name: string, table: string): string {
  return `${sourcePath(name)}/table?name=${encodeURIComponent(table)}`;
}
