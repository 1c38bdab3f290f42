import { apiRoute } from "@/app/_server/api-route";
import { cancelJob } from "@/lib/operations/jobs/cancel-job";

export const POST = apiRoute<{ id: string }>(({ store, params }) => cancelJob(store, params.id));

export * from "@/app/_server/other-methods";
