import { useMutation, type UseMutationResult, useMutationState } from "@tanstack/react-query";
import { useRouter } from "next/navigation";
import { unwrap } from "@/app/_client/api";
import { deleteSourceAction } from "@/app/_server/source-actions";
import type { DeletionView } from "@/lib/domain/views/view";

const mutationKey = ["delete source"];

/** Deletes a source, and goes to the list. */
export function useDeleteSource(
  name: string,
): UseMutationResult<DeletionView, Error, Parameters<typeof deleteSourceAction>[1]> {
  const router = useRouter();
  return useMutation({
    mutationKey,
    mutationFn: (request) => unwrap(deleteSourceAction(name, request)),
    onSuccess: () => {
      router.replace("/");
    },
  });
}

/** A deletion's outcome outlives the source's page, so that the list can tell what it left behind. */
export function useLastDeletion(): DeletionView | undefined {
  return useMutationState({
    filters: { mutationKey, status: "success" },
    select: ({ state }) => state.data as DeletionView,
  }).at(-1);
}
