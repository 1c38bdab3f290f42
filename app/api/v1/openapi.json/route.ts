import { apiRoute } from "@/app/_server/api-route";
import { describeApi } from "@/lib/operations/openapi/document";

export const GET = apiRoute<object>(() => Promise.resolve(describeApi()));

export * from "@/app/_server/other-methods";
