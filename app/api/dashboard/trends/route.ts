import { apiRoute } from "@/app/_server/api-route";
import { getTrends } from "@/lib/operations/dashboard/get-trends";

export const GET = apiRoute<object>(({ store }) => getTrends(store));
