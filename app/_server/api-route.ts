import type { Role, Viewer } from "@/lib/domain/access";
import { viewerOfToken } from "@/lib/operations/access/authenticate";
import { operateAs, runtimeSecrets, runtimeStore } from "@/lib/operations/runtime";
import { GUESS_WINDOW_SECONDS } from "@/lib/operations/access/guess-limit";
import { PAGE_REQUEST_HEADER } from "../_client/protocol";
import { describeFailure } from "./failure";
import { readBody } from "./read-body";
import { attemptWith, authorize, currentViewer } from "./session";

interface Call<Params> {
  store: ReturnType<typeof runtimeStore>;
  viewer: Viewer;
  params: Params;
  query: URLSearchParams;
  body: unknown;
  signal: AbortSignal;
}

export type RouteHandler<Params> = (request: Request, context: { params: Promise<Params> }) => Promise<Response>;

/**
 * Makes a route of an operation: checks the caller, reads the body, and answers with JSON whatever happens, unless the
 * operation gives a `Response`. Without a `role`, any token may GET and only an admin may use the other methods.
 */
export function apiRoute<Params = { name: string }>(
  operation: (call: Call<Params>) => Promise<unknown>,
  successStatus = 200,
  role?: Role,
): RouteHandler<Params> {
  return async (request, context) => {
    try {
      const onlyReads = request.method === "GET" || request.method === "HEAD";
      const viewer = authorize(await callerOf(request), role ?? (onlyReads ? "read_only" : "admin"));
      const call = {
        viewer,
        params: await context.params,
        query: new URL(request.url).searchParams,
        body: await readBody(request),
        signal: request.signal,
      };
      const answer = await operateAs(viewer.name, (store) => operation({ store, ...call }));
      return answer instanceof Response ? answer : json(answer, successStatus);
    } catch (thrown) {
      // The caller has left, which is no fault to log.
      if (request.signal.aborted) return new Response(null, { status: 499 });
      const { status, error } = describeFailure(thrown);
      const response = json({ error }, status);
      if (status === 401) response.headers.set("WWW-Authenticate", "Bearer");
      if (error.code === "too_many_attempts") response.headers.set("Retry-After", String(GUESS_WINDOW_SECONDS));
      return response;
    }
  };
}

export function json(body: unknown, status: number): Response {
  return Response.json(body, { status, headers: { "Cache-Control": "no-store" } });
}

/** A page's request goes by its cookie alone, since a proxy in between may add an Authorization header of its own. */
async function callerOf({ headers }: Request): Promise<Viewer | null> {
  if (headers.has(PAGE_REQUEST_HEADER)) return currentViewer();
  const token = /^Bearer (.*)$/i.exec(headers.get("authorization") ?? "")?.[1];
  return token === undefined ? null : viewerOfToken(runtimeStore(), runtimeSecrets(), await attemptWith(token));
}
