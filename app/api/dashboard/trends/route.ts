import { apiRoute } from "@/app/_server/api-route";
import { refuseAllBut } from "@/app/_server/wrong-method";
import { getTrends } from "@/lib/operations/monitoring/get-trends";

export const GET = apiRoute<object>(({ store }) => getTrends(store));

export const { DELETE, OPTIONS, PATCH, POST, PUT } = refuseAllBut("GET");
