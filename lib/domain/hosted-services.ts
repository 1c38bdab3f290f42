/** The hosted services that Tidemark recognizes, and what each has in place of a superuser's statements. No I/O. */

export const SERVICE_NAMES = ["rds", "cloud_sql", "azure", "supabase", "neon"] as const;
export type ServiceName = (typeof SERVICE_NAMES)[number];

/** A step in words, or a statement. */
export type Step = string | { sql: string };

export interface SettingChange {
  name: string;
  /** With no quotes. */
  value: string;
  needs: "reload" | "restart";
}

interface Service {
  title: string;
  /** The provider's own. A dump of roles may bring the name to another service, but cannot make it a superuser there. */
  superuser: string;
  /** Another role that the service always has. */
  companion: string;
  /** The roles that own what the provider keeps in a customer's database. */
  ownRoles: RegExp;
  changeSetting(change: SettingChange): string;
  /** Where ALTER ROLE will not do. */
  allowReplication?(sqlRole: string): Step;
}

/** These consoles take a bare number, in the setting's own unit. */
function inOwnUnit({ name, value }: SettingChange): string {
  const gib = name === "max_slot_wal_keep_size" ? /^(\d+)GB$/.exec(value)?.[1] : undefined;
  return gib ? `${String(Number(gib) * 1024)} (MB)` : value;
}

/** `logicalSwitch` is what the service has in place of wal_level. */
function inConsole(place: string, logicalSwitch: string): Service["changeSetting"] {
  return (change) => {
    const step =
      change.name === "wal_level"
        ? `set ${logicalSwitch}`
        : `set ${change.name} to ${inOwnUnit(change)}, if it is offered`;
    return `In ${place}, ${step}.${change.needs === "restart" ? " That takes a restart." : ""}`;
  };
}

const SUPABASE_SETTINGS = [
  "max_replication_slots",
  "max_wal_senders",
  "max_slot_wal_keep_size",
  "hot_standby_feedback",
];

export const SERVICES: Record<ServiceName, Service> = {
  rds: {
    title: "Amazon RDS",
    superuser: "rdsadmin",
    companion: "rds_superuser",
    ownRoles: /^rds(admin$|_)/,
    changeSetting: inConsole("the RDS parameter group (for Aurora, the cluster's)", "rds.logical_replication to 1"),
    allowReplication: (sqlRole) => ({ sql: `GRANT rds_replication TO ${sqlRole};` }),
  },
  cloud_sql: {
    title: "Cloud SQL",
    superuser: "cloudsqladmin",
    companion: "cloudsqlsuperuser",
    ownRoles: /^cloudsql(admin|agent)$/,
    changeSetting: inConsole("the Cloud SQL instance's database flags", "cloudsql.logical_decoding to on"),
  },
  azure: {
    title: "Azure",
    superuser: "azuresu",
    companion: "azure_pg_admin",
    ownRoles: /^azuresu$/,
    changeSetting: inConsole("the Azure server's parameters", "wal_level to logical"),
  },
  supabase: {
    title: "Supabase",
    superuser: "supabase_admin",
    companion: "authenticator",
    ownRoles: /^supabase_/,
    changeSetting: ({ name, value, needs }) =>
      SUPABASE_SETTINGS.includes(name)
        ? `With Supabase's command line, run: supabase postgres-config update --experimental --config ${name}=${value === "on" ? "true" : value}${needs === "restart" ? " (it restarts the database)" : ""}`
        : `Ask Supabase's support to set ${name} to ${value}.`,
  },
  neon: {
    title: "Neon",
    superuser: "cloud_admin",
    companion: "neon_superuser",
    ownRoles: /^cloud_admin$/,
    changeSetting: ({ name, value }) =>
      name === "wal_level"
        ? "In the Neon project's settings, enable logical replication. That restarts its computes, and cannot be undone."
        : `Ask Neon's support to set ${name} to ${value}.`,
    allowReplication: () =>
      "Connect with a role that was made in Neon's console or API, and not in SQL. Those may replicate.",
  },
};

export function replicationStep(service: ServiceName | null, sqlRole: string): Step {
  const own = service && SERVICES[service].allowReplication?.(sqlRole);
  return own ?? { sql: `ALTER ROLE ${sqlRole} REPLICATION;` };
}
