import { apiRoute } from "@/app/_server/api-route";
import { planSource } from "@/lib/operations/dashboard/plan-source";

export const POST = apiRoute<object>(({ body }) => planSource(body));
