import { useMutation, type UseMutationOptions, type UseMutationResult } from "@tanstack/react-query";
import { useRef } from "react";

/** Ignores a request while one is under way. A second click, tap or Enter can come before a button is drawn as busy. */
export function useSingleMutation<Value, Input>(
  options: UseMutationOptions<Value, Error, Input>,
): UseMutationResult<Value, Error, Input> {
  const isUnderWay = useRef(false);
  const mutation = useMutation({
    ...options,
    onSettled: async (...outcome) => {
      await options.onSettled?.(...outcome);
      isUnderWay.current = false;
    },
  });
  const mutate: typeof mutation.mutate = (...request) => {
    if (isUnderWay.current) return;
    isUnderWay.current = true;
    mutation.mutate(...request);
  };
  return { ...mutation, mutate };
}
