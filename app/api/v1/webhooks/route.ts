import { apiRoute } from "@/app/_server/api-route";
import { createWebhook, listWebhooks } from "@/lib/operations/monitoring/alerts/webhooks";

export const GET = apiRoute<object>(({ store }) => listWebhooks(store), 200, "admin");
export const POST = apiRoute<object>(({ store, body }) => createWebhook(store, body), 201);

export * from "@/app/_server/other-methods";
