/** Only the server can tell whether a source matches a definition: it alone has the passwords and the tables' true names. */
import * as z from "zod";
import { definitionSchema, type Definition } from "../../domain/source/definition";
import type { SourceChanges } from "../../domain/views/source-changes";
import type { SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { parseBody } from "../parse-body";
import { withSource } from "./find-source";
import { readStandingSelection } from "./get-definition";
import { isSameSelection } from "./same-selection";
import { examinePatch, recordRevision, type Revision } from "./update-source";

export const matchRequestSchema = definitionSchema
  .partial({ name: true, upstream_url: true, destination_url: true })
  .extend({ primary_url: definitionSchema.shape.primary_url.unwrap().optional() });

export const matchQuerySchema = z.strictObject({ dry_run: z.stringbool().default(false) });

/** A field that is left out goes back to its default, except that a connection string stays. */
export async function matchSource(store: Store, name: string, body: unknown, query?: unknown): Promise<SourceChanges> {
  const wanted = parseBody(matchRequestSchema, body);
  const { dry_run } = parseBody(matchQuerySchema, query);
  const { revision, awaitWorker } = await withSource(store, name, async (source) => {
    const revision = await examineDifference(store, source, wanted);
    return { revision, awaitWorker: revision && !dry_run ? await recordRevision(store, source, revision) : null };
  });
  await awaitWorker?.();
  return {
    fields: revision?.changed ?? [],
    tables_added: revision?.reselection?.added ?? [],
    tables_removed: revision?.reselection?.removed ?? [],
  };
}

/** Leaves out what only looks different: another spelling or order of tables, or a default that comes out the same. */
async function examineDifference(
  store: Store,
  source: SourceRow,
  wanted: z.output<typeof matchRequestSchema>,
): Promise<Revision | null> {
  const stored = source.definition;
  const standing = await readStandingSelection(store, source);
  const { tables, horizon_guard, ...others } = wanted;
  // The default guard was decided from the servers. It is decided anew only where the stored one cannot be it.
  const hasPrimary = wanted.primary_url === undefined ? stored.primary !== null : wanted.primary_url !== null;
  const keepsGuard = stored.horizon_guard !== "persistent" && hasPrimary === (stored.primary !== null);
  const patch: Partial<Definition> = {
    ...others,
    horizon_guard: horizon_guard ?? (keepsGuard ? stored.horizon_guard : null),
    ...(!isSameSelection(tables, standing) && { tables }),
  };
  const revision = await examinePatch(store, source, patch, { asNew: ["tables"] });
  if (!revision) return null;

  const { reselection: chosen, definition } = revision;
  const keepsTables =
    chosen?.added.length === 0 &&
    chosen.removed.length === 0 &&
    [standing, stored.tables].some((selection) => isSameSelection(chosen.tables, selection));
  const changed = revision.changed.filter((field) =>
    field === "tables" ? !keepsTables : field !== "horizon_guard" || definition.horizon_guard !== stored.horizon_guard,
  );
  if (changed.length === 0) return null;
  if (!keepsTables) return { ...revision, changed };
  // The other fields are looked at again, so that the choices by hand stand.
  const { tables: _same, ...rest } = patch;
  const remaining = await examinePatch(store, source, rest);
  return remaining && { ...remaining, changed };
}
