import { runtimeStore } from "@/lib/operations/runtime";
import { PAGE_REQUEST_HEADER } from "../_client/protocol";
import { isAdminToken, secretsFromEnvironment } from "./credentials";
import { describeFailure } from "./failure";
import { readBody } from "./read-body";
import { isSignedIn, unauthorized } from "./session";

interface Call<Params> {
  store: ReturnType<typeof runtimeStore>;
  params: Params;
  query: URLSearchParams;
  body: unknown;
  signal: AbortSignal;
}

export type RouteHandler<Params> = (request: Request, context: { params: Promise<Params> }) => Promise<Response>;

/** Makes a route of an operation: checks the caller, reads the body, and answers with JSON whatever happens. */
export function apiRoute<Params = { name: string }>(
  operation: (call: Call<Params>) => Promise<unknown>,
  successStatus = 200,
): RouteHandler<Params> {
  return async (request, context) => {
    try {
      if (!(await isAuthorized(request))) throw unauthorized();
      const answer = await operation({
        store: runtimeStore(),
        params: await context.params,
        query: new URL(request.url).searchParams,
        body: await readBody(request),
        signal: request.signal,
      });
      return json(answer, successStatus);
    } catch (thrown) {
      // The caller has left, which is no fault to log.
      if (request.signal.aborted) return new Response(null, { status: 499 });
      const { status, error } = describeFailure(thrown);
      return json({ error }, status);
    }
  };
}

export function json(body: unknown, status: number): Response {
  const challenge = status === 401 && { "WWW-Authenticate": "Bearer" };
  return Response.json(body, { status, headers: { "Cache-Control": "no-store", ...challenge } });
}

async function isAuthorized({ headers }: Request): Promise<boolean> {
  const token = /^Bearer (.*)$/i.exec(headers.get("authorization") ?? "")?.[1];
  if (token !== undefined && isAdminToken(secretsFromEnvironment(), token)) return true;
  return headers.has(PAGE_REQUEST_HEADER) && (await isSignedIn());
}
