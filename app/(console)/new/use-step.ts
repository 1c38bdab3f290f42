import { useSearchParams } from "next/navigation";
import { useDraft } from "@/app/_client/drafts";

/**
 * The step that the address asks for, counted from 0, so that the browser's Back and Forward move between steps.
 * A form that has been reloaded is empty, and starts from the first whatever its address says.
 */
export function useStep(draftKey: string): [step: number, goTo: (step: number) => void] {
  const [furthest, setFurthest] = useDraft(draftKey, 0);
  const asked = Number(/^[1-9]$/.exec(useSearchParams().get("step") ?? "")?.[0] ?? 1) - 1;

  function goTo(step: number): void {
    setFurthest(Math.max(furthest, step));
    const search = `?step=${String(step + 1)}`;
    if (location.search !== search) history.pushState(null, "", search);
  }

  return [Math.min(asked, furthest), goTo];
}
