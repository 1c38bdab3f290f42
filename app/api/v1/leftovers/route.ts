import { apiRoute } from "@/app/_server/api-route";
import { listLeftovers } from "@/lib/operations/leftovers/list-leftovers";

export const GET = apiRoute<object>(({ store }) => listLeftovers(store));

export * from "@/app/_server/other-methods";
