import { apiRoute } from "@/app/_server/api-route";
import { deleteWebhook } from "@/lib/operations/monitoring/alerts/webhooks";

export const DELETE = apiRoute(({ store, params }) => deleteWebhook(store, params.name));

export * from "@/app/_server/other-methods";
