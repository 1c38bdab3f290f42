import { apiRoute } from "@/app/_server/api-route";

export const GET = apiRoute<object>(({ viewer }) => Promise.resolve(viewer));

export * from "@/app/_server/other-methods";
