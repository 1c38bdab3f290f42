import { apiRoute } from "@/app/_server/api-route";
import { refuseAllBut } from "@/app/_server/wrong-method";
import { planSource } from "@/lib/operations/sources/plan-source";

export const POST = apiRoute<object>(({ body }) => planSource(body));

export const { DELETE, GET, OPTIONS, PATCH, PUT } = refuseAllBut("POST");
