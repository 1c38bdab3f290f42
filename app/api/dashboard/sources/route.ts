import { apiRoute } from "@/app/_server/api-route";
import { listSummaries } from "@/lib/operations/dashboard/list-summaries";

export const GET = apiRoute<object>(({ store }) => listSummaries(store));
