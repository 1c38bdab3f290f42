/**
 * Next.js answers a method that a route lacks with an empty 405. So each route has `export *` from here, and its own
 * exports take the place of these.
 */
import { apiRoute, json, type RouteHandler } from "./api-route";

const wrongMethod: RouteHandler<object> = (request, context) =>
  apiRoute<object>(async () => {
    // It brings every operation along, which the route's own methods need not load.
    const { routesAt } = await import("@/lib/operations/openapi/routes");
    const allowed = routesAt(new URL(request.url).pathname)
      .map(({ method }) => method)
      .join(", ");
    const error = {
      code: "method_not_allowed",
      message: `This route does not take ${request.method}.`,
      hint: `Use one of: ${allowed}.`,
    };
    const response = json({ error }, 405);
    response.headers.set("Allow", allowed);
    return response;
  })(request, context);

export {
  wrongMethod as DELETE,
  wrongMethod as GET,
  wrongMethod as OPTIONS,
  wrongMethod as PATCH,
  wrongMethod as POST,
  wrongMethod as PUT,
};
