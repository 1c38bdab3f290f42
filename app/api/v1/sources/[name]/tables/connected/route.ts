import { apiRoute } from "@/app/_server/api-route";
import { connectedTables } from "@/lib/operations/tables/connected-tables";

export const POST = apiRoute(({ store, params, body }) => connectedTables(store, params.name, body));

export * from "@/app/_server/other-methods";
