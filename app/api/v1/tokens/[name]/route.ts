import { apiRoute } from "@/app/_server/api-route";
import { revokeToken } from "@/lib/operations/access/tokens";

export const DELETE = apiRoute(({ store, params }) => revokeToken(store, params.name));

export * from "@/app/_server/other-methods";
