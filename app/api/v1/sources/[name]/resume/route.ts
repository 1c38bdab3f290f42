import { apiRoute } from "@/app/_server/api-route";
import { resumeSource } from "@/lib/operations/sources/resume-source";

export const POST = apiRoute(({ store, params }) => resumeSource(store, params.name));

export * from "@/app/_server/other-methods";
