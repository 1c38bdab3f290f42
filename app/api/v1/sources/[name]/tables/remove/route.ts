import { apiRoute } from "@/app/_server/api-route";
import { removeTables } from "@/lib/operations/tables/remove-tables";

export const POST = apiRoute(({ store, params, body }) => removeTables(store, params.name, body));

export * from "@/app/_server/other-methods";
