import { apiRoute } from "@/app/_server/api-route";
import { previewRule } from "@/lib/operations/rules/preview-rule";

export const POST = apiRoute<object>(({ store, body }) => previewRule(store, body));

export * from "@/app/_server/other-methods";
