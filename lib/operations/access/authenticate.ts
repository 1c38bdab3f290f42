/** Tells who is asking. Nothing is cached, so a revocation holds on every web server from its next request. */
import { BUILT_IN_ADMIN, type Viewer } from "../../domain/access";
import { deleteSession, insertSession, markTokenUsed, readHolder, readSessionToken } from "../../store/access/access";
import type { Store } from "../../store/store";
import { builtInTokenHash, hashOf, looksLikeNamedToken, newSecret, type Secrets } from "./credentials";
import { GuessLimit } from "./guess-limit";

export interface Attempt {
  token: string;
  address: string;
}

const bearerLimit = new GuessLimit({ repeatsCount: false });
const signInLimit = new GuessLimit({ repeatsCount: true });

export async function viewerOfToken(store: Store, secrets: Secrets, attempt: Attempt): Promise<Viewer | null> {
  return (await identify(store, secrets, attempt, bearerLimit))?.viewer ?? null;
}

/** Gives the cookie's value, or null for a wrong token. */
export async function openBrowserSession(store: Store, secrets: Secrets, attempt: Attempt): Promise<string | null> {
  const identity = await identify(store, secrets, attempt, signInLimit);
  if (!identity) return null;
  const cookie = newSecret();
  await store.write((db) => insertSession(db, hashOf(cookie), identity.tokenHash));
  return cookie;
}

/** A session counts only while its token does. */
export async function viewerOfSession(store: Store, secrets: Secrets, cookie: string): Promise<Viewer | null> {
  const tokenHash = await store.read((db) => readSessionToken(db, hashOf(cookie)));
  if (tokenHash === undefined) return null;
  return tokenHash === builtInTokenHash(secrets) ? BUILT_IN_ADMIN : holderOf(store, tokenHash);
}

export function closeBrowserSession(store: Store, cookie: string): Promise<void> {
  return store.write((db) => deleteSession(db, hashOf(cookie)));
}

async function identify(
  store: Store,
  secrets: Secrets,
  attempt: Attempt,
  limit: GuessLimit,
): Promise<{ viewer: Viewer; tokenHash: string } | null> {
  const token = attempt.token.trim();
  const holder = looksLikeNamedToken(token) && (await holderOf(store, hashOf(token)));
  if (holder) return { viewer: holder, tokenHash: hashOf(token) };
  const isBuiltIn = await limit.isBuiltInToken(secrets, token, attempt.address);
  return isBuiltIn ? { viewer: BUILT_IN_ADMIN, tokenHash: builtInTokenHash(secrets) } : null;
}

async function holderOf(store: Store, tokenHash: string): Promise<Viewer | null> {
  const holder = await store.read((db) => readHolder(db, tokenHash));
  if (!holder) return null;
  // A store that can only be read, as on a full disk, must still be open to those who look into it.
  if (!holder.usedLately) await store.write((db) => markTokenUsed(db, tokenHash)).catch(() => undefined);
  return { name: holder.name, role: holder.role };
}
