import { apiRoute } from "@/app/_server/api-route";
import { preflight } from "@/lib/operations/preflight/preflight";

export const POST = apiRoute<object>(({ store, body }) => preflight(store, body));

export * from "@/app/_server/other-methods";
