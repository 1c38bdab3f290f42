import type { HealthView } from "../../domain/views/view";
import { readNamesAndSlots } from "../../store/sources/sources";
import type { Store } from "../../store/store";

/** It needs no token, so it tells nothing of the cause. */
export function checkHealth(store: Store): Promise<HealthView> {
  return store.read(readNamesAndSlots).then(
    () => ({ status: "ok" }),
    () => ({ status: "unavailable" }),
  );
}
