import { apiRoute } from "@/app/_server/api-route";
import { cutOverSource } from "@/lib/operations/jobs/cut-over-source";

export const POST = apiRoute(({ store, params, body }) => cutOverSource(store, params.name, body), 202);

export * from "@/app/_server/other-methods";
