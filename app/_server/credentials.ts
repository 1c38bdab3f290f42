/**
 * The admin token and the browser sessions made from it. A session is its expiry time with a signature. The signing
 * key depends on both the token and the store's secret key, so a new token ends every session, and a stolen cookie
 * does not help to guess the token.
 */
import { createHash, createHmac, timingSafeEqual } from "node:crypto";

export const SESSION_SECONDS = 7 * 24 * 3600;

export interface Secrets {
  token: string;
  secretKey: string;
}

export function secretsFromEnvironment(): Secrets {
  const { TIDEMARK_TOKEN: token, TIDEMARK_SECRET_KEY: secretKey } = process.env;
  if (!token || !secretKey) throw new Error("TIDEMARK_TOKEN or TIDEMARK_SECRET_KEY is not set: use `tidemark serve`");
  return { token, secretKey };
}

export function isAdminToken(secrets: Secrets, candidate: string): boolean {
  return equalInConstantTime(candidate.trim(), secrets.token.trim());
}

/** Browsers share cookies between the ports of a host, so each installation needs a name of its own. */
export function sessionCookieName(secrets: Secrets): string {
  return `tidemark_${sign(secrets, "cookie name").slice(0, 12)}`;
}

export function issueSession(secrets: Secrets, nowMs: number): string {
  return sessionUntil(secrets, nowMs + SESSION_SECONDS * 1000);
}

export function isValidSession(secrets: Secrets, session: string, nowMs: number): boolean {
  const expiresMs = Number.parseInt(session, 10);
  return expiresMs > nowMs && equalInConstantTime(session, sessionUntil(secrets, expiresMs));
}

function sessionUntil(secrets: Secrets, expiresMs: number): string {
  return `${String(expiresMs)}.${sign(secrets, `session until ${String(expiresMs)}`)}`;
}

function sign({ token, secretKey }: Secrets, text: string): string {
  const key = createHmac("sha256", secretKey).update(token).digest();
  return createHmac("sha256", key).update(text).digest("hex");
}

function equalInConstantTime(left: string, right: string): boolean {
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(left), digest(right));
}
