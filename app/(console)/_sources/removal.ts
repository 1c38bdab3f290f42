/** Deleting and finishing remove the page that asked for them, so their outcome is kept where other pages find it. */
import { type MutationState, type UseMutationResult, useMutationState } from "@tanstack/react-query";
import { useRouter } from "next/navigation";
import { unwrap } from "@/app/_client/api";
import { useSingleMutation } from "@/app/_client/single-mutation";
import { deleteSourceAction, finishMoveAction } from "@/app/_server/source-actions";
import type { FinishView, MoveView } from "@/lib/domain/views/move-view";
import type { DeletionView } from "@/lib/domain/views/view";

const REMOVAL = "removal";

/** `move` is as it was before. */
export type Removal =
  | { kind: "delete"; answer: DeletionView; move: MoveView | undefined }
  | { kind: "finish"; answer: FinishView; move: MoveView };

interface FinishInput {
  move: MoveView;
  force: boolean;
}

function useRemoval<Input>(
  kind: Removal["kind"],
  mutationFn: (input: Input) => Promise<Removal>,
): UseMutationResult<Removal, Error, Input> {
  const router = useRouter();
  return useSingleMutation({
    mutationKey: [REMOVAL, kind],
    mutationFn,
    onSuccess: () => {
      router.replace("/");
    },
  });
}

/** Deletes a source, and goes to the list. */
export function useDeleteSource(
  name: string,
  move: MoveView | undefined,
): UseMutationResult<Removal, Error, Parameters<typeof deleteSourceAction>[1]> {
  return useRemoval("delete", async (request) => ({
    kind: "delete",
    answer: await unwrap(deleteSourceAction(name, request)),
    move,
  }));
}

/** Finishes a move, and goes to the list. It asks the last source, which is still there for a second try. */
export function useFinishMove(): UseMutationResult<Removal, Error, FinishInput> {
  return useRemoval("finish", async ({ move, force }) => ({
    kind: "finish",
    answer: await unwrap(finishMoveAction(move.next_source, { force })),
    move,
  }));
}

export function useLastRemoval(): Removal | undefined {
  return useMutationState({
    filters: { mutationKey: [REMOVAL], status: "success" },
    select: ({ state }) => state.data as Removal,
  }).at(-1);
}

/** The last try at finishing this source's move, however far it has come. */
export function useFinishOf(name: string): MutationState<Removal, Error, FinishInput> | undefined {
  return useMutationState({
    filters: { mutationKey: [REMOVAL, "finish"] },
    select: ({ state }) => state as MutationState<Removal, Error, FinishInput>,
  }).findLast(({ variables }) => variables?.move.sources.includes(name));
}
