/** Named tokens and browser sessions. Only their hashes come here. */
import { and, desc, eq, gt, inArray, lte, or, sql } from "drizzle-orm";
import { SESSION_SECONDS, type TokenView, type Viewer } from "../../domain/access";
import type { Database } from "../store";
import { browserSessions, tokens } from "./access-schema";

const SESSIONS_PER_TOKEN_MAX = 1000;

function viewOf({ name, role, createdAt, createdBy, lastUsedAt }: typeof tokens.$inferSelect): TokenView {
  return {
    name,
    role,
    created_at: createdAt.toISOString(),
    created_by: createdBy,
    last_used_at: lastUsedAt?.toISOString() ?? null,
  };
}

export async function readTokens(db: Database): Promise<TokenView[]> {
  return (await db.select().from(tokens).orderBy(tokens.name)).map(viewOf);
}

export function countTokens(db: Database): Promise<number> {
  return db.$count(tokens);
}

/** Undefined if the name is taken. */
export async function insertToken(db: Database, token: typeof tokens.$inferInsert): Promise<TokenView | undefined> {
  return (await db.insert(tokens).values(token).onConflictDoNothing().returning()).map(viewOf)[0];
}

export async function deleteToken(db: Database, name: string): Promise<boolean> {
  const [token] = await db.delete(tokens).where(eq(tokens.name, name)).returning({ hash: tokens.hash });
  if (token) await db.delete(browserSessions).where(eq(browserSessions.tokenHash, token.hash));
  return token !== undefined;
}

export async function readHolder(db: Database, hash: string): Promise<(Viewer & { usedLately: boolean }) | undefined> {
  const usedLately = sql<boolean>`(${tokens.lastUsedAt} > now() - interval '1 minute') IS TRUE`;
  const columns = { name: tokens.name, role: tokens.role, usedLately };
  return (await db.select(columns).from(tokens).where(eq(tokens.hash, hash)))[0];
}

export async function markTokenUsed(db: Database, hash: string): Promise<void> {
  await db
    .update(tokens)
    .set({ lastUsedAt: sql`now()` })
    .where(eq(tokens.hash, hash));
}

/** Also drops the sessions that have expired, and the token's oldest beyond the bound. */
export async function insertSession(db: Database, hash: string, tokenHash: string): Promise<void> {
  const expiresAt = sql`now() + make_interval(secs => ${SESSION_SECONDS})`;
  await db.insert(browserSessions).values({ hash, tokenHash, expiresAt });
  const surplus = db
    .select({ hash: browserSessions.hash })
    .from(browserSessions)
    .where(eq(browserSessions.tokenHash, tokenHash))
    .orderBy(desc(browserSessions.expiresAt))
    .offset(SESSIONS_PER_TOKEN_MAX);
  await db
    .delete(browserSessions)
    .where(or(lte(browserSessions.expiresAt, sql`now()`), inArray(browserSessions.hash, surplus)));
}

/** The hash of the token that a live session was opened with. */
export async function readSessionToken(db: Database, hash: string): Promise<string | undefined> {
  const [session] = await db
    .select({ tokenHash: browserSessions.tokenHash })
    .from(browserSessions)
    .where(and(eq(browserSessions.hash, hash), gt(browserSessions.expiresAt, sql`now()`)));
  return session?.tokenHash;
}

export async function deleteSession(db: Database, hash: string): Promise<void> {
  await db.delete(browserSessions).where(eq(browserSessions.hash, hash));
}
