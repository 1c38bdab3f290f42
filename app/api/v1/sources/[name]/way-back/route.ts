import { apiRoute } from "@/app/_server/api-route";
import { checkWayBack } from "@/lib/operations/jobs/check-way-back";

export const GET = apiRoute(({ store, params }) => checkWayBack(store, params.name));

export * from "@/app/_server/other-methods";
