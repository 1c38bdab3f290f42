import { apiRoute } from "@/app/_server/api-route";
import { pauseSource } from "@/lib/operations/sources/pause-source";

export const POST = apiRoute(({ store, params }) => pauseSource(store, params.name));

export * from "@/app/_server/other-methods";
