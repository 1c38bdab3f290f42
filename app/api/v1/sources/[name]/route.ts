import { apiRoute } from "@/app/_server/api-route";
import { deleteSource } from "@/lib/operations/sources/delete-source";
import { getSource } from "@/lib/operations/sources/get-source";
import { matchSource } from "@/lib/operations/sources/match-source";
import { updateSource } from "@/lib/operations/sources/update-source";

export const GET = apiRoute(({ store, params }) => getSource(store, params.name));
export const PATCH = apiRoute(({ store, params, body }) => updateSource(store, params.name, body));
export const PUT = apiRoute(({ store, params, body, query }) =>
  matchSource(store, params.name, body, Object.fromEntries(query)),
);
export const DELETE = apiRoute(({ store, params, query }) =>
  deleteSource(store, params.name, Object.fromEntries(query)),
);

export * from "@/app/_server/other-methods";
