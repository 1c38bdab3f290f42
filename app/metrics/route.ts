import { apiRoute } from "@/app/_server/api-route";
import { METRICS_CONTENT_TYPE, renderMetrics } from "@/lib/operations/monitoring/metrics";

const headers = { "Content-Type": METRICS_CONTENT_TYPE, "Cache-Control": "no-store" };

export const GET = apiRoute<object>(async ({ store }) => new Response(await renderMetrics(store), { headers }));

export * from "@/app/_server/other-methods";
