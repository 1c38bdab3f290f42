import { apiRoute } from "@/app/_server/api-route";
import { verifySource } from "@/lib/operations/jobs/verify-source";

export const POST = apiRoute(({ store, params, body }) => verifySource(store, params.name, body), 202);

export * from "@/app/_server/other-methods";
