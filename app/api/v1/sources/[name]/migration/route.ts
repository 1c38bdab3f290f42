import { apiRoute } from "@/app/_server/api-route";
import { getMigration } from "@/lib/operations/jobs/get-migration";

export const GET = apiRoute(({ store, params }) => getMigration(store, params.name));

export * from "@/app/_server/other-methods";
