import { apiRoute } from "@/app/_server/api-route";
import { addTables } from "@/lib/operations/tables/add-tables";

export const POST = apiRoute(({ store, params, body }) => addTables(store, params.name, body));

export * from "@/app/_server/other-methods";
