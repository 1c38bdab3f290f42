import { apiRoute } from "@/app/_server/api-route";
import { finishMove } from "@/lib/operations/jobs/finish-move";

export const POST = apiRoute(({ store, params, body }) => finishMove(store, params.name, body));

export * from "@/app/_server/other-methods";
