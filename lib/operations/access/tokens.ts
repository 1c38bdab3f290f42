import {
  BUILT_IN_ADMIN,
  labelSchema,
  tokenRequestSchema,
  TOKENS_MAX,
  type NewTokenView,
  type RevocationView,
  type TokenListView,
} from "../../domain/access";
import { Refusal } from "../../domain/problem";
import { countTokens, deleteToken, insertToken, readTokens } from "../../store/access/access";
import { currentActor } from "../../store/actor";
import type { Store } from "../../store/store";
import { parseBody } from "../parse-body";
import { audit } from "./audit";
import { hashOf, newNamedToken } from "./credentials";

/** In an event, these would pass for the built-in token or for Tidemark itself. */
const RESERVED_NAMES = [BUILT_IN_ADMIN.name, "tidemark"];

export async function listTokens(store: Store): Promise<TokenListView> {
  return { tokens: await store.read(readTokens) };
}

export async function createToken(store: Store, body: unknown): Promise<NewTokenView> {
  const { name, role } = parseBody(tokenRequestSchema, body);
  if (RESERVED_NAMES.includes(name.toLowerCase()))
    throw new Refusal(409, {
      code: "token_exists",
      message: `The name ${JSON.stringify(name)} is Tidemark's own.`,
      hint: "Name the token after the person or program that will use it.",
    });
  const token = newNamedToken();
  const created = await store.write(async (db) => {
    if ((await countTokens(db)) >= TOKENS_MAX)
      throw new Refusal(409, {
        code: "too_many_tokens",
        message: `There are already ${TOKENS_MAX} tokens.`,
        hint: "Revoke those that are no longer used.",
      });
    return insertToken(db, { hash: hashOf(token), name, role, createdBy: currentActor() });
  });
  if (!created)
    throw new Refusal(409, {
      code: "token_exists",
      message: `There is already a token named ${JSON.stringify(name)}.`,
      hint: "Choose another name, or revoke that token first.",
    });
  audit(`made the ${role} token ${JSON.stringify(name)}`);
  return { ...created, token };
}

/** Its browser sessions end with it. */
export async function revokeToken(store: Store, asked: string): Promise<RevocationView> {
  const name = labelSchema.safeParse(asked).data;
  if (name === BUILT_IN_ADMIN.name)
    throw new Refusal(409, {
      code: "token_built_in",
      message: "The built-in admin token cannot be revoked while Tidemark runs.",
      hint: "Change TIDEMARK_TOKEN, or delete the file `token` in the data directory, and restart.",
    });
  if (name !== undefined && (await store.write((db) => deleteToken(db, name)))) {
    audit(`revoked the token ${JSON.stringify(name)}`);
    return { revoked: name };
  }
  // The name is not repeated: it may be a token, given by mistake.
  throw new Refusal(404, {
    code: "unknown_token",
    message: "There is no token of that name.",
    hint: "Give a name from the list of tokens, not the token itself.",
  });
}
