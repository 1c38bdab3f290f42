import { apiRoute } from "@/app/_server/api-route";
import { approveSchemaChange } from "@/lib/operations/tables/approve-schema-change";

export const POST = apiRoute(({ store, params, body }) => approveSchemaChange(store, params.name, body));

export * from "@/app/_server/other-methods";
