import { apiRoute } from "@/app/_server/api-route";
import { getJob } from "@/lib/operations/jobs/get-job";

export const GET = apiRoute<{ id: string }>(({ store, params }) => getJob(store, params.id));

export * from "@/app/_server/other-methods";
