import { apiRoute } from "@/app/_server/api-route";
import { listSchemaChanges } from "@/lib/operations/tables/list-schema-changes";

export const GET = apiRoute(({ store, params }) => listSchemaChanges(store, params.name));

export * from "@/app/_server/other-methods";
