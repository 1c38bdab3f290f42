import { TableError } from "../../domain/problem";
import type { Definition } from "../../domain/source/definition";
import { tableExcluder } from "../../domain/source/exclusion";
import type { SourceRules } from "../../domain/source/rules";
import type { PreflightCheck } from "../../domain/views/view";
import { hidesData } from "../../rules/restriction";
import type { TableSummary } from "../../schema/read/types";
import type { Store } from "../../store/store";
import { tryRulings } from "../rules/projection";
import type { Server, RequestConnections } from "../sources/connections/request-connections";
import { UpstreamTables } from "../tables/upstream-tables";
import { check, failed } from "./check";
import { checkDefaultPrivileges } from "./default-privileges";
import { checkWritable } from "./destination-tables";
import { checkExistingRows, checkFit } from "./existing-tables";
import { checkExtensions } from "./extensions";
import { offerExclusion, readForeignSchemas, reportProviderSchemas } from "./foreign-schemas";
import { checkLoops } from "./loops";
import { readOutlook } from "./outlook";
import { checkPublication } from "./publication";
import { checkReplicaIdentity } from "./replica-identity";
import { checkSequences } from "./sequences";
import { awaitReplay } from "./standby";
import { checkSuperuserObjects } from "./superuser-objects";
import { checkOwnership } from "./table-ownership";
import { planLogging, reportUnlogged } from "./unlogged";
import { checkMayPublish, checkReadable, checkTableCount } from "./upstream-tables";

export interface NewTables {
  /** Null for a source that does not exist yet. */
  sourceId: string | null;
  /** `tables` is what the request asked for, in canonical names. */
  request: Pick<
    Definition,
    "tables" | "publication" | "existing_rows" | "keyless_tables" | "default_privileges" | "sequences" | "exclude"
  >;
  rules: SourceRules;
  catalog: UpstreamTables;
  added: readonly TableSummary[];
  /** How many tables the source will have in all. */
  total: number;
}

/** Without the publisher or the destination, the checks that need it are left out. */
export interface ReachedServers {
  upstream: Server;
  publisher: Server | null;
  destination: Server | null;
  /** False while the destination's progress schema is closed to the role. */
  mayReadProgress?: boolean;
}

/** Every check of tables that are about to become exports. A provider's own get one, and are left out of the others. */
export async function checkNewTables(
  store: Store,
  reached: ReachedServers,
  newTables: NewTables,
): Promise<PreflightCheck[]> {
  const { publisher } = reached;
  const { request, added, total } = newTables;
  if (!publisher || request.tables !== "all" || request.publication !== null)
    return checkChosenTables(store, reached, newTables);
  const { ofProvider, ofOthers } = await readForeignSchemas(publisher, added);
  const isProviders = tableExcluder(ofProvider);
  const rest = added.filter((table) => !isProviders(table));
  const checks = await checkChosenTables(store, reached, {
    ...newTables,
    request: { ...request, exclude: [...request.exclude, ...ofProvider] },
    added: rest,
    total: total - added.length + rest.length,
  });
  return [
    ...reportProviderSchemas(publisher, ofProvider),
    ...checks.map((one) =>
      one.code === "table_ownership" && one.level === "error" ? offerExclusion(one, ofOthers) : one,
    ),
  ];
}

/** Also checks the tables that the fixes would make exports. */
async function checkChosenTables(
  store: Store,
  reached: ReachedServers,
  newTables: NewTables,
): Promise<PreflightCheck[]> {
  const { upstream, destination } = reached;
  const { request, rules, catalog, added, total } = newTables;
  const outlook = await readOutlook(upstream.connection, catalog, request);
  const { change } = outlook;

  const named = new Set(Array.isArray(request.tables) ? request.tables : []);
  const listed = outlook.unlogged.filter(({ sqlName }) => named.has(sqlName));
  const needed = await planLogging(upstream, catalog, listed, change);
  const loggedAnyway = new Set([...listed, ...needed.tables]);
  const leftOut = outlook.unlogged.filter((table) => !loggedAnyway.has(table));
  const advised = await planLogging(upstream, catalog, leftOut, change);
  const isOptional = (table: TableSummary): boolean => table.unlogged && !loggedAnyway.has(table);
  const tables = [...added, ...outlook.arriving.filter((table) => !isOptional(table))];
  const optional = advised.obstacle ? [] : outlook.arriving.filter(isOptional);
  const count = total + tables.length - added.length;

  const ofTables = await checkTables(store, reached, newTables, tables);
  const ofOptional =
    optional.length > 0
      ? [...(await checkTables(store, reached, newTables, optional)), checkTableCount(count + optional.length)]
      : [];
  const later = splitLater(ofOptional, ofTables);
  advised.obstacle ??= later.obstacle;

  const checks = [
    ...(outlook.unlogged.length === 0 ? [check("unlogged_table", "No table is unlogged.")] : []),
    ...(listed.length > 0 ? [reportUnlogged(upstream, needed, "error")] : []),
    ...(leftOut.length > 0 ? [reportUnlogged(upstream, advised, "warning")] : []),
  ];
  const logged = [needed, advised].flatMap((plan) => (plan.obstacle ? [] : plan.tables));
  if (change) checks.push(...(await checkPublication(upstream, catalog.publication, { ...outlook, change }, logged)));
  // Where a check above says why no table is left, a warning that none is would only distract.
  if (count > 0 || checks.every(({ level }) => level === "ok")) checks.push(checkTableCount(count));

  const all = advised.obstacle ? tables : [...tables, ...optional];
  return [
    ...checks,
    ...ofTables.filter(({ code, level }) => level !== "ok" || !later.warnings.some((other) => other.code === code)),
    ...later.warnings,
    ...(await checkSequences(reached, catalog, all, { ...request, rules })),
    ...(destination ? [await checkDefaultPrivileges(destination, all, rules, request.default_privileges)] : []),
  ];
}

async function checkTables(
  store: Store,
  { upstream, publisher, destination, mayReadProgress }: ReachedServers,
  { sourceId, request, rules, catalog }: NewTables,
  tables: readonly TableSummary[],
): Promise<PreflightCheck[]> {
  const checks: PreflightCheck[] = [];
  const publishes = request.publication === null && publisher !== null;
  if (publishes)
    checks.push(
      await checkMayPublish(publisher, upstream, tables),
      await checkOwnership(publisher, tables),
      await checkReplicaIdentity(publisher, tables, request),
    );
  else if (catalog.publication?.update && catalog.publication.delete) {
    // The tables that a fix publishes get their identities from that fix.
    const published = tables.filter(({ sqlName }) => catalog.meantBy(sqlName).length > 0);
    checks.push(await checkReplicaIdentity(upstream, published, request));
  }
  checks.push(...(await checkReadable(upstream, tables, publishes && publisher.sqlRole === upstream.sqlRole)));
  const rulings = [
    ...(await tryRulings(
      upstream.connection,
      rules,
      tables.map(({ oid }) => oid),
    )),
  ];
  const [unfit] = rulings.flatMap(([, ruling]) => (ruling instanceof TableError ? ruling.problem : []));
  if (unfit) return [...checks, failed(unfit.code, { message: unfit.message, fix: unfit.hint })];
  if (!destination) return checks;

  const hiding = new Set(
    rulings.flatMap(([oid, one]) => (!(one instanceof TableError) && hidesData(one.restriction) ? oid : [])),
  );
  const writability = await checkWritable(store, sourceId, destination, tables, rules, mayReadProgress);
  return [
    ...checks,
    await checkLoops(store, { upstream, publisher, destination }, tables),
    ...writability.checks,
    await checkFit(upstream, writability.existing, catalog.publication, rules),
    await checkExistingRows(destination, writability, request.existing_rows, hiding),
    await checkExtensions(upstream, destination, writability.missing),
    await checkSuperuserObjects(upstream, destination, writability.missing, rules),
  ];
}

/**
 * What would fail once the left-out tables are logged is no error yet. Where SQL mends all of it, it is advised along with
 * the logging. Otherwise it is an obstacle to that, since the source could no longer be created.
 */
function splitLater(
  later: readonly PreflightCheck[],
  present: readonly PreflightCheck[],
): { warnings: PreflightCheck[]; obstacle: string | null } {
  const isKnown = ({ code, message }: PreflightCheck): boolean =>
    present.some((other) => other.code === code && other.message === message);
  const found = later.filter((one) => one.level !== "ok" && !isKnown(one));
  const blocking = found.filter(
    ({ level, code, fix_on }) => !fix_on && (level === "error" || code === "existing_rows"),
  );
  if (blocking.length > 0) {
    const causes = blocking.map(({ message, fix }) => `${message} ${fix ?? ""}`);
    return { warnings: [], obstacle: `Logged tables join the source, so first see to this. ${causes.join(" ")}` };
  }
  const prefix = "For the unlogged tables, once they are logged:";
  return {
    warnings: found.map((one) => ({ ...one, level: "warning", message: `${prefix} ${one.message}` })),
    obstacle: null,
  };
}

/** Connects to all that adding tables to an existing source involves, and reads the upstream's tables. */
export async function reachForAdding(
  servers: RequestConnections,
  publication: string | null,
): Promise<ReachedServers & { destination: Server; catalog: UpstreamTables }> {
  const [upstream, destination] = await Promise.all([servers.open("upstream"), servers.open("destination")]);
  const publisher = publication === null ? await servers.publisher() : null;
  if (publisher && upstream.isStandby) await awaitReplay(upstream, publisher);
  return { upstream, publisher, destination, catalog: await UpstreamTables.read(upstream.connection, publication) };
}
