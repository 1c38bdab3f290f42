import { apiRoute } from "@/app/_server/api-route";
import { getHorizons } from "@/lib/operations/monitoring/get-horizons";

export const GET = apiRoute(({ store, params }) => getHorizons(store, params.name));

export * from "@/app/_server/other-methods";
