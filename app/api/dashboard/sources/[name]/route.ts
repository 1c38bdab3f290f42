import { apiRoute } from "@/app/_server/api-route";
import { refuseAllBut } from "@/app/_server/wrong-method";
import { getSourceChanges } from "@/lib/operations/monitoring/get-source-changes";

export const GET = apiRoute(({ store, params, query }) =>
  getSourceChanges(store, params.name, query.get("cursor") ?? ""),
);

export const { DELETE, OPTIONS, PATCH, POST, PUT } = refuseAllBut("GET");
