import { apiRoute } from "@/app/_server/api-route";
import { discardSavedRows } from "@/lib/operations/sources/recovery/discard-saved-rows";

export const POST = apiRoute(({ store, params, body }) => discardSavedRows(store, params.name, body));

export * from "@/app/_server/other-methods";
