import { apiRoute } from "@/app/_server/api-route";
import { createToken, listTokens } from "@/lib/operations/access/tokens";

export const GET = apiRoute<object>(({ store }) => listTokens(store), 200, "admin");
export const POST = apiRoute<object>(({ store, body }) => createToken(store, body), 201);

export * from "@/app/_server/other-methods";
