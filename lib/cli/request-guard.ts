/** What the web server does with every request before Next.js sees it. */
import { randomBytes } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { CLIENT_ADDRESS_HEADER } from "../domain/client-address";
import type { Problem } from "../domain/problem";
import { isAllowedHost } from "./allowed-hosts";
import type { WebSettings } from "./web-child";

const NONCE_BYTES = 18;

const SECURITY_HEADERS = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Resource-Policy": "same-origin",
  "Referrer-Policy": "same-origin",
  "X-Content-Type-Options": "nosniff",
  "X-Frame-Options": "DENY",
};

const FOREIGN_HOST: Problem = {
  code: "unknown_host",
  message: "Tidemark does not answer under this host name.",
  hint: "Start it with --allow-host NAME, or reach it by its address.",
};

const FOREIGN_ORIGIN: Problem = {
  code: "foreign_origin",
  message: "The request comes from a page of another site.",
  hint: "Use Tidemark's own pages. A proxy in front of it must pass the Host header on, with its port.",
};

function contentSecurityPolicy(nonce: string, dev: boolean): string {
  return [
    "default-src 'self'",
    // The development tools of Next.js use eval.
    `script-src 'self' 'nonce-${nonce}'${dev ? " 'unsafe-eval'" : ""}`,
    // Charts and popovers are placed by style attributes, which no nonce can cover.
    "style-src 'self' 'unsafe-inline'",
    "object-src 'none'",
    "base-uri 'none'",
    "form-action 'self'",
    "frame-ancestors 'none'",
  ].join("; ");
}

/** Programs send no origin. A foreign page cannot set X-Forwarded-Host, since we grant no CORS preflight. */
function isOwnOrigin({ headers }: IncomingMessage): boolean {
  if (headers.origin === undefined) return true;
  const origin = URL.parse(headers.origin);
  const hosts = [headers.host, headers["x-forwarded-host"]?.toString().split(",")[0]];
  return hosts.some((host) => origin && host && URL.parse(`${origin.protocol}//${host}`)?.host === origin.host);
}

/** Answers the request itself and gives false, or readies it for Next.js. */
export function admitRequest(request: IncomingMessage, response: ServerResponse, settings: WebSettings): boolean {
  const policy = contentSecurityPolicy(randomBytes(NONCE_BYTES).toString("base64"), settings.dev);
  response.setHeaders(new Headers({ ...SECURITY_HEADERS, "Content-Security-Policy": policy }));
  const refuse = (status: number, error: Problem): false => {
    response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify({ error }));
    return false;
  };
  if (!isAllowedHost(request.headers.host, settings.allowedHosts)) return refuse(421, FOREIGN_HOST);
  if (!isOwnOrigin(request)) return refuse(403, FOREIGN_ORIGIN);

  // Next.js takes the nonce for its scripts from here.
  request.headers["content-security-policy"] = policy;
  request.headers[CLIENT_ADDRESS_HEADER] = request.socket.remoteAddress;
  return true;
}
