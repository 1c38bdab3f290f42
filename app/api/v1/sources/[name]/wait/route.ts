import { apiRoute } from "@/app/_server/api-route";
import { waitForSource } from "@/lib/operations/wait-for-source";

export const POST = apiRoute(({ store, params, body, signal }) => waitForSource(store, params.name, body, signal));
