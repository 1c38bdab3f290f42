import { apiRoute } from "@/app/_server/api-route";
import { allowUpstreamWrites } from "@/lib/operations/jobs/allow-upstream-writes";

export const POST = apiRoute(({ store, params }) => allowUpstreamWrites(store, params.name));

export * from "@/app/_server/other-methods";
