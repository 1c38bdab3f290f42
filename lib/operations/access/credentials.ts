/**
 * Named tokens and session cookies are 256 random bits, so a plain hash hides them. The built-in token may have been
 * chosen by a person, so its hash is keyed: a copy of the store does not help to guess it.
 */
import { createHash, createHmac, randomBytes, timingSafeEqual } from "node:crypto";

const SECRET_BYTES = 32;
/** Lets people, and scanners for leaked secrets, tell what they have found. */
const NAMED_TOKEN_PREFIX = "tmk_";

export interface Secrets {
  /** The built-in admin token. */
  token: string;
  secretKey: string;
}

export function newSecret(): string {
  return randomBytes(SECRET_BYTES).toString("hex");
}

export function newNamedToken(): string {
  return NAMED_TOKEN_PREFIX + newSecret();
}

export function looksLikeNamedToken(candidate: string): boolean {
  return candidate.startsWith(NAMED_TOKEN_PREFIX);
}

export function hashOf(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}

export function isBuiltInToken({ token }: Secrets, candidate: string): boolean {
  return timingSafeEqual(Buffer.from(hashOf(candidate)), Buffer.from(hashOf(token)));
}

export function builtInTokenHash({ token, secretKey }: Secrets): string {
  return keyedHash(secretKey, `token ${token}`);
}

/** Browsers share cookies between the ports of a host, so each installation needs a name of its own. */
export function sessionCookieName({ secretKey }: Secrets): string {
  return `tidemark_${keyedHash(secretKey, "cookie name").slice(0, 12)}`;
}

function keyedHash(key: string, text: string): string {
  return createHmac("sha256", key).update(text).digest("hex");
}
