import {
  keepPreviousData,
  skipToken,
  useMutation,
  type UseMutationResult,
  useQuery,
  useQueryClient,
  type UseQueryResult,
} from "@tanstack/react-query";
import { poll, read, unwrap } from "./api";
import type { ActionResult } from "./protocol";

const LIVE = "live";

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

/** A question that makes Tidemark connect to a user's server, and so is asked once. A null path asks nothing yet. */
export function useLookup<Answer>(path: string | null, body?: unknown): UseQueryResult<Answer> {
  return useQuery({
    queryKey: ["lookup", path, body],
    queryFn: path === null ? skipToken : ({ signal }): Promise<Answer> => read(path, signal, body),
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
}

/** Runs a server action. It counts as done once the live reads show its effect. */
export function useAction<Value, Input = void>(
  action: (input: Input) => Promise<ActionResult<Value>>,
): UseMutationResult<Value, Error, Input> {
  const client = useQueryClient();
  return useMutation({
    mutationFn: (input) => unwrap(action(input)),
    onSuccess: () => client.invalidateQueries({ queryKey: [LIVE] }),
  });
}

/** A source's page, and its place in the API. */
export function sourcePath(name: string): string {
  return `/sources/${encodeURIComponent(name)}`;
}
