import { apiRoute } from "@/app/_server/api-route";
import { refuseAllBut } from "@/app/_server/wrong-method";
import { listSummaries } from "@/lib/operations/monitoring/list-summaries";

export const GET = apiRoute<object>(({ store }) => listSummaries(store));

export const { DELETE, OPTIONS, PATCH, POST, PUT } = refuseAllBut("GET");
