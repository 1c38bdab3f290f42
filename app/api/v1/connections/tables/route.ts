import { apiRoute } from "@/app/_server/api-route";
import { listTables } from "@/lib/operations/tables/list-tables";

export const POST = apiRoute<object>(({ store, body }) => listTables(store, body));

export * from "@/app/_server/other-methods";
