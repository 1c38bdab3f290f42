import { apiRoute } from "@/app/_server/api-route";
import { getAlertLimits, updateAlertLimits } from "@/lib/operations/monitoring/alerts/alert-settings";

export const GET = apiRoute<object>(({ store }) => getAlertLimits(store));
export const PATCH = apiRoute<object>(({ store, body }) => updateAlertLimits(store, body));

export * from "@/app/_server/other-methods";
