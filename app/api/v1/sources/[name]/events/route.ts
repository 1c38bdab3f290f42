import { apiRoute } from "@/app/_server/api-route";
import { listEvents } from "@/lib/operations/monitoring/list-events";

export const GET = apiRoute(({ store, params, query }) => listEvents(store, params.name, Object.fromEntries(query)));

export * from "@/app/_server/other-methods";
