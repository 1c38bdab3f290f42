import { Refusal } from "../../domain/problem";
import type { DismissalView } from "../../domain/views/leftover-view";
import { forgetLeftover } from "../../store/leftovers/leftovers";
import type { Store } from "../../store/store";
import { audit } from "../access/audit";

/** Forgets the entry and its server's address. Nothing changes on that server. */
export async function dismissLeftover(store: Store, id: string): Promise<DismissalView> {
  const leftover = /^\d{1,9}$/.test(id) ? await store.write((db) => forgetLeftover(db, Number(id))) : undefined;
  if (!leftover)
    throw new Refusal(404, {
      code: "unknown_leftover",
      message: "There is no such leftover. It may have gone from its server, or been dismissed.",
      hint: "List the leftovers again.",
    });
  audit(`dismissed what the source ${leftover.sourceName} had left: ${JSON.stringify(leftover.items[0])}`);
  return { dismissed: leftover.id };
}
