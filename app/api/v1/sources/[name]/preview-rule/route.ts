import { apiRoute } from "@/app/_server/api-route";
import { previewSourceRule } from "@/lib/operations/rules/preview-rule";

export const POST = apiRoute(({ store, params, body }) => previewSourceRule(store, params.name, body));

export * from "@/app/_server/other-methods";
