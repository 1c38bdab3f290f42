import { apiRoute } from "@/app/_server/api-route";
import { listSourceTables } from "@/lib/operations/tables/list-tables";

export const GET = apiRoute(({ store, params }) => listSourceTables(store, params.name));

export * from "@/app/_server/other-methods";
