import { apiRoute } from "@/app/_server/api-route";
import { listSequences } from "@/lib/operations/tables/list-sequences";

export const GET = apiRoute(({ store, params, query }) => listSequences(store, params.name, Object.fromEntries(query)));

export * from "@/app/_server/other-methods";
