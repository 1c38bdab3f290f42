import { apiRoute } from "@/app/_server/api-route";
import { getDefinition } from "@/lib/operations/sources/get-definition";

export const GET = apiRoute(({ store, params }) => getDefinition(store, params.name));

export * from "@/app/_server/other-methods";
