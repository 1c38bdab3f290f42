/** Who may do what: roles, and the requests and answers about tokens. */
import * as z from "zod";

export const ROLES = ["admin", "read_only"] as const;
export type Role = (typeof ROLES)[number];

export const viewerSchema = z.object({ name: z.string(), role: z.enum(ROLES) });
export type Viewer = z.output<typeof viewerSchema>;

/** Whoever holds the token that Tidemark was started with. */
export const BUILT_IN_ADMIN: Viewer = { name: "admin", role: "admin" };

export const TOKENS_MAX = 1000;
export const SESSION_SECONDS = 7 * 24 * 3600;

/** The name of a token or a webhook. It is shown in events and stands in addresses. */
export const labelSchema = z
  .string()
  .trim()
  .normalize()
  .regex(
    /^[\p{L}\p{N}][\p{L}\p{M}\p{N} ._@+'-]{0,62}$/u,
    "Use 1 to 63 letters, digits, spaces and . _ @ + ' -, and begin with a letter or digit",
  );

export const tokenRequestSchema = z.strictObject({
  name: labelSchema,
  role: z
    .preprocess(
      (role) =>
        typeof role === "string"
          ? role
              .trim()
              .toLowerCase()
              .replace(/^read[- ]?only$/, "read_only")
          : role,
      z.enum(ROLES),
    )
    .default("read_only"),
});

export const tokenViewSchema = viewerSchema.extend({
  created_at: z.iso.datetime(),
  created_by: z.string().nullable(),
  last_used_at: z.iso.datetime().nullable().describe("To the minute"),
});
export type TokenView = z.output<typeof tokenViewSchema>;

export const tokenListViewSchema = z.object({ tokens: z.array(tokenViewSchema) });
export type TokenListView = z.output<typeof tokenListViewSchema>;

export const newTokenViewSchema = tokenViewSchema.extend({ token: z.string().describe("Shown only this once") });
export type NewTokenView = z.output<typeof newTokenViewSchema>;

export const revocationViewSchema = z.object({ revoked: z.string() });
export type RevocationView = z.output<typeof revocationViewSchema>;
