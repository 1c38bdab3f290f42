import { SOURCES_MAX, STORE_CONNECTIONS_PER_SOURCE } from "../../domain/limits";
import { rulesOf, type BoundRule } from "../../domain/source/rules";
import { chooseTables, type TableChoices } from "../../domain/source/selection";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { Definition } from "../../domain/source/definition";
import type { TakenNames } from "../../domain/source/slot-name";
import type { DefinitionView, PreflightCheck } from "../../domain/views/view";
import { readSourceCapacity } from "../../store/sources/capacity";
import { readNamesAndSlots, withoutUrls } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { bindRules } from "../rules/bind-rules";
import { RequestConnections, type Server, type Side } from "../sources/connections/request-connections";
import { choicesAfterExcluding } from "../tables/choices";
import { canonicalSelection, UpstreamTables } from "../tables/upstream-tables";
import { check, failed, orCheck } from "./check";
import { checkDestinationAccess, checkDistinct, checkNoGap, checkWritesRefusable } from "./destination-server";
import { checkDumpPrograms } from "./dump-programs";
import { checkChildren } from "./inheritance";
import { checkLocale } from "./locale";
import { checkNewTables } from "./new-tables";
import { checkRules } from "./rules";
import {
  awaitReplay,
  checkGuard,
  checkPrimaryAddress,
  checkPrimarySettings,
  checkStandbyDefinition,
  checkStandbySettings,
  resolveHorizonGuard,
} from "./standby";
import { checkUpstreamSettings, probeReplication } from "./upstream-server";
import { checkVersion } from "./versions";

/** What creating the source needs from its servers. */
export interface Findings {
  /** With canonical names, and the horizon guard decided. */
  definition: DefinitionView;
  identity: UpstreamIdentity;
  destinationKey: string;
  tables: string[];
  boundRules: BoundRule[];
  tableChoices: TableChoices;
  taken: TakenNames;
}

export interface Examination {
  checks: PreflightCheck[];
  /** Null only where a check has failed. */
  findings: Findings | null;
}

/** Runs every check that the failures before it leave possible. It changes nothing. */
export async function examine(store: Store, definition: Definition): Promise<Examination> {
  const checks = [
    await store.read(async (db) =>
      checkName(definition.name, await readNamesAndSlots(db), await readSourceCapacity(db)),
    ),
  ];
  const findings = await orCheck(checks, () =>
    RequestConnections.using(definition, (servers) => examineServers(store, servers, definition, checks)),
  );
  return { checks, findings };
}

export function checkName(name: string, sources: readonly { name: string }[], capacity: number): PreflightCheck {
  const isStoresLimit = capacity < SOURCES_MAX;
  if (sources.length >= capacity)
    return failed("too_many_sources", {
      message: `There are ${sources.length} sources already, which is ${isStoresLimit ? "all that the store has connections for" : "the limit"}.`,
      fix: isStoresLimit
        ? `Delete one, or raise max_connections in the store's server by ${STORE_CONNECTIONS_PER_SOURCE} for each further source.`
        : "Delete one, or run a second Tidemark.",
    });
  return check(
    "name_taken",
    `The name ${name} is free.`,
    sources.some((source) => source.name === name) && {
      message: `There is already a source named ${name}.`,
      fix: "Choose another name, or delete that source first.",
    },
  );
}

async function examineServers(
  store: Store,
  servers: RequestConnections,
  definition: Definition,
  checks: PreflightCheck[],
): Promise<Findings | null> {
  /** Adds the checks, and tells whether what depends on them can be checked too. */
  const pass = (...added: PreflightCheck[]): boolean => {
    checks.push(...added);
    return added.every(({ level }) => level !== "error");
  };
  const reach = async (side: Side): Promise<Server | null> => {
    const server = await orCheck(checks, () => servers.open(side));
    if (!server) return null;
    pass(
      check(`${side}_connection`, `Connected to the ${side}'s database ${server.sqlDatabase} as ${server.sqlRole}.`),
    );
    return side === "primary" || pass(checkVersion(side, server.connection.versionNumber, server.isStandby))
      ? server
      : null;
  };

  const sides: Side[] = ["upstream", "destination", ...(servers.hasPrimary ? ["primary" as const] : [])];
  await Promise.allSettled(sides.map((side) => servers.open(side)));
  const upstream = await reach("upstream");
  const destination = await reach("destination");
  const primary = servers.hasPrimary ? await reach("primary") : null;
  if (!upstream) {
    if (destination) pass(...(await checkDestinationAccess(destination)));
    return null;
  }

  if (destination) pass(await checkDumpPrograms(upstream.connection.major, destination.connection.major));
  pass(...(await checkUpstreamSettings(upstream, primary)));
  const { identity, check: replication } = await probeReplication(upstream, definition.upstream_url);
  pass(replication);

  const guard = await resolveHorizonGuard(upstream, definition);
  const isItsPrimary = primary && pass(await checkPrimaryAddress(upstream, identity, primary));
  const publisher = upstream.isStandby ? (isItsPrimary ? primary : null) : upstream;
  if (upstream.isStandby) {
    pass(checkStandbyDefinition(definition), ...(await checkStandbySettings(upstream, guard)));
    if (publisher) pass(...(await checkPrimarySettings(publisher)));
    if (publisher && definition.primary_url && guard !== "off")
      pass(await checkGuard(publisher, definition.primary_url));
    if (publisher) await awaitReplay(upstream, publisher);
  }

  const access = destination ? await checkDestinationAccess(destination) : [];
  const isDistinct = destination && pass(await checkDistinct(upstream, identity, destination));
  pass(...access);
  if (isDistinct) pass(await checkLocale(upstream, destination, definition.allow_locale_change));
  if (isDistinct)
    pass(
      ...(await checkWritesRefusable(destination, definition)),
      ...(await checkNoGap(upstream, destination, definition)),
    );
  const mayReadProgress = access.some(({ code, level }) => code === "progress_schema" && level === "ok");

  const catalog = await UpstreamTables.read(upstream.connection, definition.publication);
  const request = { ...definition, tables: await canonicalSelection(upstream.connection, catalog, definition.tables) };
  const added = chooseTables(catalog.candidates, request, {}).map(({ table }) => table);
  const reached = {
    upstream,
    publisher,
    destination: isDistinct && !destination.isStandby ? destination : null,
    mayReadProgress,
  };
  const boundRules = await bindRules(upstream.connection, catalog, definition.table_rules, []);
  const rules = rulesOf({ definition, boundRules });
  const ofRules = await checkRules(reached, { definition, rules, before: null, catalog, tables: added });
  const ofTables = await checkNewTables(store, reached, {
    sourceId: null,
    request,
    rules,
    catalog,
    added,
    total: added.length,
  });
  // A rule that cannot work for a partitioned table cannot for any of its partitions.
  const isRepeated = ({ code }: PreflightCheck): boolean =>
    code === "invalid_rule" && ofRules.some((one) => one.code === code);
  pass(...ofRules, ...ofTables.filter((one) => !isRepeated(one)));
  const unlogged = chooseTables(catalog.all, request, {}).flatMap(({ table }) => (table.unlogged ? table : []));
  pass(await checkChildren(upstream, [...added, ...unlogged]));
  if (!identity || !destination) return null;

  return {
    definition: withoutUrls(
      { ...request, horizon_guard: guard },
      { upstream: upstream.endpoint, destination: destination.endpoint, primary: primary?.endpoint ?? null },
    ),
    identity,
    destinationKey: destination.databaseKey,
    tables: added.map(({ sqlName }) => sqlName),
    boundRules,
    tableChoices: choicesAfterExcluding({}, catalog.all, { former: [], patterns: definition.exclude, revision: 0 }),
    taken: await upstream.connection.row<TakenNames>(`
      SELECT ARRAY(SELECT slot_name::text FROM pg_replication_slots) AS slots,
             ARRAY(SELECT pubname::text FROM pg_publication) AS publications`),
  };
}
