import { apiRoute } from "@/app/_server/api-route";
import { waitForSource } from "@/lib/operations/sources/wait-for-source";

/** Open to read-only tokens: those who read the copy are the ones who need to know that it is current. */
export const POST = apiRoute(
  ({ store, params, body, signal }) => waitForSource(store, params.name, body, signal),
  200,
  "read_only",
);

export * from "@/app/_server/other-methods";
