import { apiRoute } from "@/app/_server/api-route";
import { createSource } from "@/lib/operations/sources/create-source";
import { listSources } from "@/lib/operations/sources/list-sources";

export const GET = apiRoute<object>(({ store }) => listSources(store));
export const POST = apiRoute<object>(({ store, body }) => createSource(store, body), 201);

export * from "@/app/_server/other-methods";
