import { apiRoute } from "@/app/_server/api-route";
import { recoverSource } from "@/lib/operations/sources/recovery/recover-source";

export const POST = apiRoute(({ store, params, body }) => recoverSource(store, params.name, body));

export * from "@/app/_server/other-methods";
