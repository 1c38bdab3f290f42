/** Decides what makes the destination's own settings and grants the upstream's. No I/O. */
import type { DatabaseProperties, Grant } from "../../../../domain/jobs/cutover";
import { quoteIdentifier, quoteLiteral } from "../../../../postgres/quote";
import { ourRoleFor, quoteGrantee, type Roles } from "./sides";

/** A library that the destination lacks would refuse every new session, so only the user sets these. */
const LIBRARY_SETTINGS = ["session_preload_libraries", "local_preload_libraries"];
/** Each is stored as a list of names, and must be set as one. */
const LIST_SETTINGS = ["search_path", "temp_tablespaces", ...LIBRARY_SETTINGS];
/** On a whole database this stops its writers for a move. On Tidemark's role it would shut out the destination's owner. */
const READ_ONLY = "default_transaction_read_only";

type Setting = DatabaseProperties["settings"][number];

export interface DatabaseChange {
  code: "database_settings" | "database_grants";
  subject: string;
  sql: string;
  /** Brings back what only the destination had. */
  undo?: string;
  isUsersToRun?: boolean;
}

export interface DatabasePlan {
  changes: DatabaseChange[];
  missingRoles: string[];
}

/** As SET takes it, which is also the same for two spellings of one list. */
function valueSql({ name, value }: Setting): string {
  if (!LIST_SETTINGS.includes(name)) return quoteLiteral(value);
  const fold = (word: string): string =>
    LIBRARY_SETTINGS.includes(name) ? word : word.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  return (value.match(/"(?:[^"]|"")*"|[^,\s]+/g) ?? ['""'])
    .map((word) => quoteLiteral(word.startsWith('"') ? word.slice(1, -1).replaceAll('""', '"') : fold(word)))
    .join(", ");
}

function keyed(settings: readonly Setting[], isServerWide: boolean): Map<string, Setting> {
  const some = settings.filter((setting) => setting.isServerWide === isServerWide);
  return new Map(some.map((setting) => [JSON.stringify([setting.role, setting.name.toLowerCase()]), setting]));
}

/** What a role has for the whole of the upstream's server it gets for this database alone, unless it has it already. */
function planSettings(wanted: readonly Setting[], present: DatabaseProperties): DatabaseChange[] {
  const alter = ({ role }: Setting): string =>
    `ALTER ${role === null ? "" : `ROLE ${quoteIdentifier(role)} IN `}DATABASE ${quoteIdentifier(present.name)}`;
  const set = (setting: Setting): string =>
    `${alter(setting)} SET ${quoteIdentifier(setting.name)} = ${valueSql(setting)};`;
  const about = ({ role, name }: Setting): Pick<DatabaseChange, "code" | "subject"> => ({
    code: "database_settings",
    subject: role === null ? name : `${name} of ${role}`,
  });
  const serverWide = keyed(present.settings, true);
  const lacking = [...keyed(wanted, true)].filter(([key, setting]) => {
    const had = serverWide.get(key);
    return !had || valueSql(had) !== valueSql(setting);
  });
  const [ours, theirs] = [keyed(present.settings, false), new Map([...lacking, ...keyed(wanted, false)])];
  const changes: DatabaseChange[] = [];
  for (const [key, setting] of ours)
    if (!theirs.has(key))
      changes.push({
        ...about(setting),
        sql: `${alter(setting)} RESET ${quoteIdentifier(setting.name)};`,
        undo: set(setting),
      });
  for (const [key, setting] of theirs) {
    const had = ours.get(key);
    if (had && valueSql(had) === valueSql(setting)) continue;
    const isUsersToRun = LIBRARY_SETTINGS.includes(setting.name);
    changes.push({ ...about(setting), sql: set(setting), undo: had && set(had), isUsersToRun });
  }
  return changes;
}

/** A limit of 0 is a way to stop writers for a move, and would shut the application out. */
function planConnectionLimit(wanted: number, { name, connectionLimit }: DatabaseProperties): DatabaseChange[] {
  if (wanted === connectionLimit || wanted === 0) return [];
  const set = (limit: number): string => `ALTER DATABASE ${quoteIdentifier(name)} CONNECTION LIMIT ${limit};`;
  const undo = connectionLimit < 0 ? undefined : set(connectionLimit);
  return [{ code: "database_settings", subject: "the connection limit", sql: set(wanted), undo }];
}

/** Nothing is taken from the destination's owner or from our role, and ours keeps what it had through others. */
function planGrants(wanted: readonly Grant[], present: DatabaseProperties, roles: Roles): DatabaseChange[] {
  const on = `ON DATABASE ${quoteIdentifier(present.name)}`;
  const has = (grants: readonly Grant[], { grantee, privilege, grantable }: Grant): boolean =>
    grants.some((one) => one.grantee === grantee && one.privilege === privilege && (one.grantable || !grantable));
  const grant = ({ grantee, privilege, grantable }: Grant): string =>
    `GRANT ${privilege} ${on} TO ${quoteGrantee(grantee)}${grantable ? " WITH GRANT OPTION" : ""};`;
  const revoke = (one: Grant): string => {
    const what = has(wanted, { ...one, grantable: false }) ? `GRANT OPTION FOR ${one.privilege}` : one.privilege;
    const sql = `REVOKE ${what} ${on} FROM ${quoteGrantee(one.grantee)} CASCADE;`;
    return one.grantor === present.owner ? sql : `SET ROLE ${quoteIdentifier(one.grantor)}; ${sql} RESET ROLE;`;
  };
  const about = ({ grantee, privilege }: Grant): Pick<DatabaseChange, "code" | "subject"> => ({
    code: "database_grants",
    subject: `${privilege} of ${grantee ?? "PUBLIC"}`,
  });
  const isHeld = (role: string | null): boolean => role === null || roles.byName.get(role)?.isHeld === true;
  const hasAll = (role: string | null): boolean =>
    role !== null &&
    (role === present.owner ||
      roles.byName.get(role)?.isSuperuser === true ||
      (role === roles.own && isHeld(present.owner)));

  const surplus = present.grants.filter(
    (one) => !hasAll(one.grantee) && one.grantee !== roles.own && !has(wanted, one),
  );
  const kept = surplus
    .filter(({ grantee }) => isHeld(grantee))
    .map((one) => ({ ...one, grantee: roles.own, grantable: false }));
  const lacking = [...kept, ...wanted].filter((one) => !hasAll(one.grantee) && !has(present.grants, one));
  return [
    ...lacking.map((one) => ({ ...about(one), sql: grant(one) })),
    // Last granted, first revoked: a role can take back what it passed on only while it has the grant option.
    ...surplus
      .toReversed()
      .map((one) => ({ ...about(one), sql: revoke(one), undo: one.grantee === null ? undefined : grant(one) })),
  ];
}

export function planDatabase(upstream: DatabaseProperties, present: DatabaseProperties, roles: Roles): DatabasePlan {
  const exists = (role: string | null): boolean => role === null || roles.byName.has(role);
  const substitute = (role: string | null): string | null => role && ourRoleFor(role, upstream.reader, roles);
  const ownerIsReplaced = upstream.owner === upstream.reader || !exists(upstream.owner);
  const settings = upstream.settings
    .filter(({ role, name }) => name !== READ_ONLY || (role !== null && role !== upstream.reader))
    .filter(
      ({ role, isServerWide }) =>
        !isServerWide || exists(role) || (role === upstream.owner && role === upstream.reader),
    )
    .map((setting) => ({ ...setting, role: substitute(setting.role) }));
  const grants = upstream.grants.map((grant) => ({
    ...grant,
    grantee: grant.grantee === upstream.owner && ownerIsReplaced ? present.owner : substitute(grant.grantee),
  }));
  const named = new Set([...settings.map(({ role }) => role), ...grants.map(({ grantee }) => grantee)]);
  return {
    changes: [
      ...planSettings(
        settings.filter(({ role }) => exists(role)),
        present,
      ),
      ...planConnectionLimit(upstream.connectionLimit, present),
      ...planGrants(
        grants.filter(({ grantee }) => exists(grantee)),
        present,
        roles,
      ),
    ],
    missingRoles: [...named].flatMap((role) => (role === null || exists(role) ? [] : role)),
  };
}
