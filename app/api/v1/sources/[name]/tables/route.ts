import { apiRoute } from "@/app/_server/api-route";
import { listSourceTables } from "@/lib/operations/list-tables";

export const GET = apiRoute(({ store, params }) => listSourceTables(store, params.name));
