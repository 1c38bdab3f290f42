import { apiRoute, json, type RouteHandler } from "./api-route";

type Method = "DELETE" | "GET" | "OPTIONS" | "PATCH" | "POST" | "PUT";

/** Next.js answers a method that a route lacks with an empty 405. This gives a refusal like any other. */
export function wrongMethodRoute(allowedAt: (pathname: string) => Promise<string[]>): RouteHandler<object> {
  return (request, context) =>
    apiRoute<object>(async () => {
      const allowed = (await allowedAt(new URL(request.url).pathname)).join(", ");
      const error = {
        code: "method_not_allowed",
        message: `This route does not take ${request.method}.`,
        hint: `Use one of: ${allowed}.`,
      };
      const response = json({ error }, 405);
      response.headers.set("Allow", allowed);
      return response;
    })(request, context);
}

/** For a route with one method, which the API's description does not list. */
export function refuseAllBut(allowed: Method): Record<Method, RouteHandler<object>> {
  const refuse = wrongMethodRoute(() => Promise.resolve([allowed]));
  return { DELETE: refuse, GET: refuse, OPTIONS: refuse, PATCH: refuse, POST: refuse, PUT: refuse };
}
