import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { messageOf, type Problem } from "../../domain/problem";
import { EXIT, exitCodeOfStatus, Failure, usageFailure } from "./failure";

export const DEFAULT_URL = "http://127.0.0.1:4000";

/** Far above what a preflight of the most tables takes. */
const CHANGE_SECONDS_MAX = 900;
const READ_SECONDS_MAX = 60;

type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";

/** Tidemark's API. It uses node:http, since fetch gives up after five minutes and a `wait` may last an hour. */
export class Api {
  private readonly base: string;
  private readonly token: string;

  constructor(url: string, token: string | undefined) {
    this.base = baseOf(url);
    this.token = token?.trim() ?? "";
    if (!/^[ -~]+$/.test(this.token))
      throw new Failure(EXIT.denied, {
        code: "unauthorized",
        message: `TIDEMARK_TOKEN ${this.token ? "holds characters that no token has" : "is not set"}.`,
        hint: "Set it to the token that Tidemark was started with, to the one in its sign-in link, or to a named token.",
      });
  }

  get<Answer>(route: string, secondsMax = READ_SECONDS_MAX): Promise<Answer> {
    return this.send("GET", route, undefined, secondsMax);
  }

  async send<Answer>(method: Method, route: string, body?: object, secondsMax = CHANGE_SECONDS_MAX): Promise<Answer> {
    const signal = AbortSignal.timeout(Math.ceil(secondsMax * 1000));
    const { status, content } = await this.exchange(method, route, body, signal).catch((error: unknown) => {
      throw this.unreachable(signal.aborted ? `it did not answer within ${secondsMax} s` : messageOf(error).trim());
    });
    const answer = parseJson(content);
    if (status < 300 && answer !== undefined) return answer as Answer;
    const problem = (answer as { error?: Partial<Problem> } | null | undefined)?.error;
    if (typeof problem?.hint !== "string") throw this.unreachable(`its answer (HTTP ${status}) is not Tidemark's`);
    const hint = status === 401 ? "Check TIDEMARK_TOKEN. A named token may have been revoked." : problem.hint;
    throw new Failure(exitCodeOfStatus(status), { ...(problem as Problem), hint });
  }

  private async exchange(
    method: Method,
    route: string,
    body: object | undefined,
    signal: AbortSignal,
  ): Promise<{ status: number; content: string }> {
    const { request } = await (this.base.startsWith("https:") ? import("node:https") : import("node:http"));
    const headers = { authorization: `Bearer ${this.token}`, "content-type": "application/json" };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      // A kept connection may be closing just as it is used again, and a change must not be sent twice.
      request(`${this.base}/api/v1${route}`, { method, headers, signal, agent: false }, resolve)
        .on("error", reject)
        .end(body && JSON.stringify(body));
    });
    return { status: response.statusCode ?? 0, content: await text(response) };
  }

  private unreachable(cause: string): Failure {
    return new Failure(EXIT.unreachable, {
      code: "tidemark_unreachable",
      message: `Cannot use Tidemark at ${this.base}: ${cause}.`,
      hint: "Check that it is running, and give its address in TIDEMARK_URL or --url.",
    });
  }
}

export function sourceRoute(name: string, rest = ""): string {
  return `/sources/${segment(name)}${rest}`;
}

/** URLs drop these three, and the request would then reach another route. */
export function segment(name: string): string {
  if (["", ".", ".."].includes(name))
    throw usageFailure(`"${name}" is not a name.`, "If it comes from a variable, check that the variable is set.");
  return encodeURIComponent(name);
}

/** Takes an address as people copy it: with no scheme, with the API's prefix, or as the whole sign-in link. */
export function baseOf(typed: string): string {
  const address = typed.trim() || DEFAULT_URL;
  const url = URL.parse(address.includes("://") ? address : `http://${address}`);
  if (!url || !["http:", "https:"].includes(url.protocol))
    throw usageFailure("TIDEMARK_URL or --url is not a web address.", `Write it as ${DEFAULT_URL}.`);
  return url.origin + url.pathname.replace(/(\/api(\/v1)?|\/sign-in)?\/*$/, "");
}

function parseJson(content: string): unknown {
  try {
    return JSON.parse(content);
  } catch {
    return undefined;
  }
}
