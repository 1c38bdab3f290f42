import { apiRoute } from "@/app/_server/api-route";
import { testWebhook } from "@/lib/operations/monitoring/alerts/webhooks";

export const POST = apiRoute(({ store, params }) => testWebhook(store, params.name));

export * from "@/app/_server/other-methods";
