import { apiRoute } from "@/app/_server/api-route";
import { getHorizonHistory } from "@/lib/operations/monitoring/get-history";

export const GET = apiRoute(({ store, params, query }) =>
  getHorizonHistory(store, params.name, Object.fromEntries(query)),
);

export * from "@/app/_server/other-methods";
