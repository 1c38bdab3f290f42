import { apiRoute } from "@/app/_server/api-route";
import { dismissLeftover } from "@/lib/operations/leftovers/dismiss-leftover";

export const DELETE = apiRoute<{ id: string }>(({ store, params }) => dismissLeftover(store, params.id));

export * from "@/app/_server/other-methods";
