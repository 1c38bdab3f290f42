import { apiRoute } from "@/app/_server/api-route";
import { inspectConnection } from "@/lib/operations/sources/connections/inspect-connection";

export const POST = apiRoute<object>(({ store, body }) => inspectConnection(store, body));

export * from "@/app/_server/other-methods";
