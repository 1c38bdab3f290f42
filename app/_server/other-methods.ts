/** Each route in the API's description has `export *` from here, and its own exports take the place of these. */
import { wrongMethodRoute } from "./wrong-method";

const wrongMethod = wrongMethodRoute(async (pathname) => {
  // It brings every operation along, which the route's own methods need not load.
  const { routesAt } = await import("@/lib/operations/openapi/routes");
  return routesAt(pathname).map(({ method }) => method);
});

export {
  wrongMethod as DELETE,
  wrongMethod as GET,
  wrongMethod as OPTIONS,
  wrongMethod as PATCH,
  wrongMethod as POST,
  wrongMethod as PUT,
};
