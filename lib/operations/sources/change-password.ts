import * as z from "zod";
import { Refusal } from "../../domain/problem";
import type { SourceView } from "../../domain/views/view";
import type { Store } from "../../store/store";
import { parseBody } from "../parse-body";
import { definitionOf, findSource } from "./find-source";
import { updateSource } from "./update-source";

const server = z.enum(["upstream", "primary", "destination"]);

const requestSchema = z.union([
  z.strictObject({ server, password: z.string().min(1) }),
  z.strictObject({ server, password_file: z.string().trim().min(1) }),
]);

/** A connection that was given as fields is stored as `name='value'`, and may have a `url` of its own among them. */
function fieldsOf(stored: string): Record<string, string> {
  const pairs = [...stored.matchAll(/([a-z]\w*)='((?:\\.|[^'\\])*)'(?: |$)/gsy)];
  if (pairs.map(([pair]) => pair).join("") !== stored) return { url: stored };
  return Object.fromEntries(pairs.map(([, name = "", value = ""]) => [name, value.replace(/\\(.)/gs, "$1")]));
}

/** Keeps the rest of the stored connection, certificates included. The new password is tried before it is stored. */
export async function changePassword(store: Store, name: string, body: unknown): Promise<SourceView> {
  const { server, ...given } = parseBody(requestSchema, body);
  const source = await store.read((db) => findSource(db, name));
  const { upstream, primary } = source.definition;
  if (server === "primary" && !primary)
    throw new Refusal(422, {
      code: "no_primary",
      message: "The source has no primary_url.",
      hint: "Give the primary's whole address.",
    });
  const urls = definitionOf(store, source);
  // A standby has its primary's roles, so one role's password changes on both at once.
  const sides =
    server !== "destination" && primary?.role === upstream.role ? (["upstream", "primary"] as const) : [server];
  const changed = (stored: string): Record<string, string> => ({
    ...fieldsOf(stored),
    password: "",
    password_file: "",
    ...given,
  });
  return updateSource(
    store,
    name,
    Object.fromEntries(sides.map((side) => [`${side}_url`, changed(urls[`${side}_url`] ?? "")])),
  );
}
