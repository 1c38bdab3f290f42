import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { Refusal } from "../../domain/problem";
import { definitionSchema, type Definition } from "../../domain/source/definition";
import { isReverse } from "../../domain/source/move";
import { rulesOf } from "../../domain/source/rules";
import type { SourceView } from "../../domain/views/view";
import { insertEvents } from "../../store/sources/events";
import { changeSource, relaunch, sealUrls, withoutUrls, withUrls, type SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { removeGuard } from "../../upstream/cleanup";
import { recordLeftovers } from "../leftovers/record-leftovers";
import { parseBody } from "../parse-body";
import { refuseOnError } from "../preflight/check";
import { checkWritesRefusable } from "../preflight/destination-server";
import { isSameServer, verifyAddresses, type Addresses } from "../preflight/moved-addresses";
import { checkStandbyDefinition, resolveHorizonGuard } from "../preflight/standby";
import { claimTables } from "../tables/claims";
import { announceTables } from "../tables/current-exports";
import { refuseIfInRefresh } from "../tables/named-exports";
import { awaitCapture, awaitRelaunch, awaitSync } from "./await-worker";
import { RequestConnections } from "./connections/request-connections";
import { definitionOf, refuseIfCutOver, refuseIfCuttingOver, withSource } from "./find-source";
import { getSource } from "./get-source";
import { checkNewRoles, refuseIfDestination } from "./new-connection";
import { reselect, type Reselection } from "./reselect";

type Field = keyof Definition;
type UrlField = (typeof URL_FIELDS)[number];

const URL_FIELDS = ["upstream_url", "destination_url", "primary_url"] as const;
const FIXED_FIELDS: readonly Field[] = ["name", "publication"];
const SELECTING_FIELDS: readonly Field[] = ["tables", "exclude", "destination_schemas", "table_rules"];

export const patchSchema = definitionSchema.partial();

/** What a patch would do, once the servers have been asked. */
export interface Revision {
  before: Definition;
  definition: Definition;
  changed: Field[];
  addresses: Addresses;
  reselection: Reselection | null;
}

export async function updateSource(store: Store, name: string, body: unknown): Promise<SourceView> {
  const patch = parsePatch(body);
  const awaitWorker = await withSource(store, name, async (source) => {
    const given = URL_FIELDS.filter((field) => patch[field]);
    // The server may take the stored password again, which is all that a failed source waits for.
    const revision = await examinePatch(store, source, patch, {
      tried: given,
      asNew: source.status === "failed" ? given : [],
    });
    return revision && recordRevision(store, source, revision);
  });
  await awaitWorker?.();
  return getSource(store, name);
}

/** Zod fills in defaults even for optional fields, which would reset all that the request left out. */
function parsePatch(body: unknown): Partial<Definition> {
  const parsed = parseBody(patchSchema, body);
  const given = z.record(z.string(), z.unknown()).parse(body ?? {});
  return Object.fromEntries(Object.entries(parsed).filter(([field]) => given[field] !== undefined));
}

interface Scrutiny {
  /** These count as changed even where they are as stored. */
  asNew?: readonly Field[];
  /** These are connected to even where they are as stored. */
  tried?: readonly UrlField[];
}

/** Changes nothing. Null if the patch would not either. */
export async function examinePatch(
  store: Store,
  source: SourceRow,
  patch: Partial<Definition>,
  { asNew = [], tried = [] }: Scrutiny = {},
): Promise<Revision | null> {
  const before = readableDefinition(store, source, patch);
  const definition = { ...before, ...patch };
  const changed = (Object.keys(patch) as Field[]).filter(
    (field) => asNew.includes(field) || !isDeepStrictEqual(before[field], patch[field]),
  );
  if (changed.length + tried.length === 0) return null;
  if (!changesOnlyAddresses({ before, definition, changed })) refuseIfCutOver(source);
  const fixed = changed.find((field) => FIXED_FIELDS.includes(field));
  if (fixed)
    throw new Refusal(422, {
      code: "immutable_field",
      message: `A source's ${fixed} cannot be changed.`,
      hint: 'Delete the source and create another, with existing_rows set to "merge".',
    });

  const urls = URL_FIELDS.filter((field) => changed.includes(field) || tried.includes(field));
  return RequestConnections.using(definition, async (servers) => {
    if (urls.includes("upstream_url")) refuseIfDestination(source, await servers.open("upstream"));
    const addresses = await verifyAddresses(servers, source, definition, urls);
    if (changed.length === 0) return null;
    refuseOnError(await checkNewRoles(store, servers, source, addresses.endpoints));
    if (changed.includes("destination_writes")) {
      if (isReverse(source.move))
        throw new Refusal(422, {
          code: "immutable_field",
          message: "The destination of a way back stays read-only.",
          hint: "Cut the source over to go back, or delete it.",
        });
      refuseOnError(await checkWritesRefusable(await servers.open("destination"), definition));
    }
    if (changed.includes("horizon_guard")) {
      const upstream = await servers.open("upstream");
      if (upstream.isStandby) refuseOnError([checkStandbyDefinition(definition)]);
      definition.horizon_guard = await resolveHorizonGuard(upstream, definition);
    }
    // A row filter may need the FULL that `keyless_tables` allows.
    const hasFilter = definition.table_rules.some(({ where }) => where !== undefined);
    const selects = changed.some(
      (field) => SELECTING_FIELDS.includes(field) || (field === "keyless_tables" && hasFilter),
    );
    const replacesTables = changed.includes("tables");
    return {
      before,
      definition,
      changed,
      addresses,
      reselection: selects ? await reselect(store, servers, source, { before, definition, replacesTables }) : null,
    };
  });
}

/** A password may be rotated at any time. To gain or lose a primary is more than a new address. */
function changesOnlyAddresses({ before, definition, changed }: Omit<Revision, "addresses" | "reselection">): boolean {
  const keepsPrimary = (before.primary_url === null) === (definition.primary_url === null);
  return keepsPrimary && changed.every((field) => URL_FIELDS.some((url) => url === field));
}

/** Gives what is left to wait for once the source is unlocked. */
export async function recordRevision(
  store: Store,
  source: SourceRow,
  { before, definition, changed, addresses, reselection }: Revision,
): Promise<(() => Promise<void>) | null> {
  const changedUrls = URL_FIELDS.filter((field) => changed.includes(field));
  const { destinationKey } = reselection ?? addresses;
  const changesGrants = changed.includes("default_privileges") || changed.includes("destination_writes");
  const changes = {
    definition: withoutUrls({ ...definition, tables: reselection?.tables ?? definition.tables }, addresses.endpoints),
    destinationKey,
    ...(changedUrls.length > 0 ? { sealedUrls: sealUrls(store, source.id, definition) } : {}),
    ...(changedUrls.length > 0 || changesGrants || definition.horizon_guard !== before.horizon_guard ? relaunch() : {}),
  };
  const event = { level: "info", code: "source_updated", message: `Changed: ${changed.join(", ")}.` } as const;
  const awaitWorker = await store.write(async (db) => {
    if (!changesOnlyAddresses({ before, definition, changed })) await refuseIfCuttingOver(db, source.id);
    if (!reselection) {
      await changeSource(db, source.id, changes);
      await insertEvents(db, source.id, [event]);
      return null;
    }
    const { added, removed, claimed, choices, boundRules } = reselection;
    await refuseIfInRefresh(db, source.id, removed);
    await claimTables(db, { sourceId: source.id, destinationKey }, claimed, rulesOf({ definition, boundRules }));
    const chosen = { boundRules, tableChoices: choices, choiceRevision: source.choiceRevision + 1 };
    const sync = await announceTables(db, source.id, reselection, { ...changes, ...chosen });
    await insertEvents(db, source.id, [{ ...event, tables: added }]);
    if (definition.existing_rows === "keep") return () => awaitCapture(store, source.id, sync, added);
    // From the answer on, nothing may arrive under the former rules.
    return removed.length > 0 || changed.some((field) => field !== "tables")
      ? () => awaitSync(store, source.id, sync)
      : null;
  });
  const keepsGuard =
    definition.horizon_guard === "persistent" && isSameServer(source.definition.primary, addresses.endpoints.primary);
  if (before.horizon_guard === "persistent" && !keepsGuard) await dropOldGuard(store, source, before);
  if (!changesGrants) return awaitWorker;
  return async () => {
    // The old worker would go on under the old policy.
    await awaitRelaunch(store, source);
    await awaitWorker?.();
  };
}

async function dropOldGuard(store: Store, source: SourceRow, definition: Definition): Promise<void> {
  const { id, slot } = source;
  // The old worker would make the slot again, and nothing would ever drop that one.
  await awaitRelaunch(store, source);
  const [left] = await removeGuard({ sourceId: id, slot, definition });
  if (left === undefined) return;
  const message = `The old horizon guard holds back the primary's vacuum until it is dropped by hand: ${left}.`;
  await store.write(async (db) => {
    await insertEvents(db, id, [{ level: "warning", code: "cleanup_failed", message }]);
    await recordLeftovers(store, db, source, [left]);
  });
}

/** A patch that gives every address anew needs none of the old, and so mends a source whose secret key was lost. */
function readableDefinition(store: Store, source: SourceRow, patch: Partial<Definition>): Definition {
  try {
    return definitionOf(store, source);
  } catch (error) {
    const lacksPrimary = source.definition.primary !== null && patch.primary_url === undefined;
    if (!patch.upstream_url || !patch.destination_url || lacksPrimary) throw error;
    return withUrls(source.definition, {
      upstream_url: "",
      destination_url: "",
      primary_url: source.definition.primary && "",
    });
  }
}
