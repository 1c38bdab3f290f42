import { apiRoute } from "@/app/_server/api-route";
import { refreshTables } from "@/lib/operations/jobs/refresh-tables";

export const POST = apiRoute(({ store, params, body }) => refreshTables(store, params.name, body), 202);

export * from "@/app/_server/other-methods";
