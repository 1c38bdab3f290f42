import { apiRoute } from "@/app/_server/api-route";
import { getHistory } from "@/lib/operations/monitoring/get-history";

/** `tables` is repeated for each table, since a name may hold a comma. */
export const GET = apiRoute(({ store, params, query }) =>
  getHistory(store, params.name, { ...Object.fromEntries(query), tables: query.getAll("tables") }),
);

export * from "@/app/_server/other-methods";
