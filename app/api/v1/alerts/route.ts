import { apiRoute } from "@/app/_server/api-route";
import { listAlerts } from "@/lib/operations/monitoring/alerts/alert-settings";

export const GET = apiRoute<object>(({ store }) => listAlerts(store));

export * from "@/app/_server/other-methods";
