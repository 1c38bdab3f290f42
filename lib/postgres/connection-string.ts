/** A connection string means what it means to libpq, except that it is all there is: no variable or unnamed file adds to it. */
import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { userInfo } from "node:os";
import { CONNECTION_STRING_CHARS_MAX } from "../domain/limits";
import { invalidString, readParameters, type Parameters } from "./connection-syntax";

const TLS_VERSIONS = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"] as const;

const CHOICES = {
  sslmode: ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"],
  sslnegotiation: ["postgres", "direct"],
  ssl_min_protocol_version: TLS_VERSIONS,
  ssl_max_protocol_version: TLS_VERSIONS,
  channel_binding: ["disable", "prefer", "require"],
  target_session_attrs: ["any", "read-write", "read-only", "primary", "standby", "prefer-standby"],
  // Only the values that ask for nothing that Tidemark lacks.
  gssencmode: ["disable", "prefer"],
  load_balance_hosts: ["disable"],
  sslsni: ["1"],
  ssl: ["true", "false"],
} as const;

type Choice<Name extends keyof typeof CHOICES> = (typeof CHOICES)[Name][number];

const PEM_PARAMETERS = ["sslrootcert", "sslcert", "sslkey", "sslcrl"] as const;

/** Tidemark has its own needs for these. */
const OVERRIDDEN = [
  ...["application_name", "fallback_application_name", "client_encoding", "replication", "sslcompression"],
  ...["keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"],
];

const JDBC_NAMES = new Map([
  ["ApplicationName", "application_name"],
  ["channelBinding", "channel_binding"],
  ["connectTimeout", "connect_timeout"],
]);

const KNOWN = new Set([
  ...[
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "password_file",
    "options",
    "connect_timeout",
    "sslpassword",
  ],
  ...[...Object.keys(CHOICES), ...PEM_PARAMETERS, ...OVERRIDDEN, ...JDBC_NAMES.keys()],
]);

const WHOLE_PEM = "Paste the whole file, from its first -----BEGIN line to its last -----END line.";

const DEFAULT_PORT = 5432;
const HOSTS_MAX = 16;
const CONNECT_SECONDS_DEFAULT = 10;
const CONNECT_SECONDS_MAX = 300;

export interface Host {
  /** What a certificate must name. */
  name: string;
  /** Where to connect: the name, an IP address, or the directory of a Unix socket. */
  address: string;
  port: number;
}

export interface TlsSettings {
  mode: Choice<"sslmode">;
  negotiation: Choice<"sslnegotiation">;
  /** As Node's `tls` takes them. Without `ca`, verify-full trusts the authorities that Node does. */
  context: {
    ca?: string;
    cert?: string;
    key?: string;
    crl?: string;
    passphrase?: string;
    minVersion?: (typeof TLS_VERSIONS)[number];
    maxVersion?: (typeof TLS_VERSIONS)[number];
  };
}

export interface ConnectionSettings {
  hosts: Host[];
  database: string;
  user: string;
  password: string | undefined;
  /** In place of `password`: a name in the folder of password files. */
  passwordFile: string | undefined;
  options: string | undefined;
  connectTimeoutMs: number;
  tls: TlsSettings;
  channelBinding: Choice<"channel_binding">;
  sessionKind: Choice<"target_session_attrs">;
}

/** With `readFile`, certificates and keys may be given as paths. That is not for a string from a request. */
export function parseConnectionString(text: string, readFile?: (file: string) => string): ConnectionSettings {
  if (text.length > CONNECTION_STRING_CHARS_MAX)
    throw invalidString(`is longer than ${String(CONNECTION_STRING_CHARS_MAX)} characters`);
  const parameters = checked(readParameters(text, (name) => KNOWN.has(name)));
  if (readFile) inlineFiles(parameters, readFile);
  if (parameters.has("password") && parameters.has("password_file"))
    throw invalidString("has both a password and a password_file", "Give one of them.");
  const hosts = hostsOf(parameters);
  const user = parameters.get("user") ?? userInfo().username;
  return {
    hosts,
    user,
    database: parameters.get("dbname") ?? user,
    password: parameters.get("password"),
    passwordFile: parameters.get("password_file"),
    options: parameters.get("options"),
    connectTimeoutMs: connectSecondsOf(parameters) * 1000,
    tls: tlsOf(parameters),
    channelBinding: choice(parameters, "channel_binding") ?? "prefer",
    sessionKind: choice(parameters, "target_session_attrs") ?? "any",
  };
}

export function describeHost({ name, port }: Host): string {
  return `${isIP(name) === 6 ? `[${name}]` : name}:${String(port)}`;
}

/** `role@host:port/database`, for logs and pages. */
export function describeConnectionString(text: string): string {
  const { user, hosts, database } = parseConnectionString(text);
  return `${user}@${hosts.map(describeHost).join()}/${database}`;
}

/** Refuses what is not supported, and leaves out what is empty. */
function checked(given: Parameters): Parameters {
  const parameters: Parameters = new Map();
  for (const [name, value] of given) {
    if (!KNOWN.has(name)) {
      // What does not look like a name may be the rest of a password.
      const shown = /^[a-z][a-zA-Z_]{1,39}$/.test(name) ? `the parameter ${name}` : "a parameter";
      throw invalidString(`has ${shown}, which Tidemark does not support`, "Remove it from the connection string.");
    }
    if (value.includes("\0")) throw invalidString(`has a zero byte in ${name}`);
    if (value) parameters.set(JDBC_NAMES.get(name) ?? name, value);
  }
  for (const name of Object.keys(CHOICES)) choice(parameters, name as keyof typeof CHOICES);
  return parameters;
}

function inlineFiles(parameters: Parameters, readFile: (file: string) => string): void {
  for (const name of PEM_PARAMETERS) {
    const value = parameters.get(name);
    if (value === undefined || value.includes("-----") || (name === "sslrootcert" && value === "system")) continue;
    const hint = "Give the path of a PEM file that Tidemark's user may read, or the PEM text itself.";
    let text: string;
    try {
      text = readFile(value);
    } catch (error) {
      const { code = "" } = error as NodeJS.ErrnoException;
      throw invalidString(`names a file in ${name} that cannot be read (${code})`, hint);
    }
    if (!text.includes("-----BEGIN")) throw invalidString(`names a file in ${name} that holds no PEM text`, hint);
    parameters.set(name, text);
  }
}

function choice<Name extends keyof typeof CHOICES>(parameters: Parameters, name: Name): Choice<Name> | undefined {
  const value = parameters.get(name);
  const choices: readonly Choice<Name>[] = CHOICES[name];
  const chosen = choices.find((option) => option.toLowerCase() === value?.toLowerCase());
  if (value !== undefined && !chosen)
    throw invalidString(`has a value for ${name} that Tidemark does not support`, `Use ${choices.join(", or ")}.`);
  return chosen;
}

function hostsOf(parameters: Parameters): Host[] {
  const listOf = (name: string): string[] =>
    parameters
      .get(name)
      ?.split(",")
      .map((item) => item.trim()) ?? [];
  const [names, addresses, ports] = [listOf("host"), listOf("hostaddr"), listOf("port")];
  const count = Math.max(names.length, addresses.length, 1);
  if (count > HOSTS_MAX) throw invalidString(`names more than ${String(HOSTS_MAX)} hosts`);
  if ([names, addresses].some(({ length }) => length > 0 && length !== count) || ![0, 1, count].includes(ports.length))
    throw invalidString(
      "has lists of hosts, addresses and ports of different lengths",
      "Give one of each for every host.",
    );

  return Array.from({ length: count }, (_, index) => {
    const [name = "", address = "", port = ""] = [names[index], addresses[index], ports[ports.length > 1 ? index : 0]];
    if (!name && !address)
      throw invalidString(
        "names no host",
        "Name a host, or the directory of a Unix socket as host=/var/run/postgresql.",
      );
    // The resolver's error would quote it, and it may be a whole URL with its password.
    if (!name.startsWith("/") && !isIP(name) && /[\s:/@]/.test(name))
      throw invalidString(
        "has a host that is no name or address",
        "Give the host alone, with no port, role or scheme.",
      );
    if (address && !isIP(address)) throw invalidString("has a hostaddr that is not an IP address");
    if (port && !(/^\d+$/.test(port) && Number(port) >= 1 && Number(port) <= 65_535))
      throw invalidString("has a port that is not a number from 1 to 65535");
    return { name: name || address, address: address || name, port: port ? Number(port) : DEFAULT_PORT };
  });
}

/** Zero means no limit to libpq. Here every wait has one. */
function connectSecondsOf(parameters: Parameters): number {
  const seconds = Number(parameters.get("connect_timeout") ?? CONNECT_SECONDS_DEFAULT);
  if (!Number.isInteger(seconds)) throw invalidString("has a connect_timeout that is not a whole number of seconds");
  return seconds > 0 ? Math.min(seconds, CONNECT_SECONDS_MAX) : CONNECT_SECONDS_MAX;
}

/** A one-line field turns the line breaks of pasted PEM into spaces or drops them, and JSON turns them into `\n`. */
function pemOf(parameters: Parameters, name: (typeof PEM_PARAMETERS)[number]): string | undefined {
  const value = parameters.get(name)?.replace(/\\[rn]/g, " ");
  if (value === undefined) return undefined;
  if (value.includes("Proc-Type:"))
    throw invalidString(
      `has a key in ${name} that is encrypted in OpenSSL's old format`,
      "Convert it with: openssl pkcs8 -topk8 -in KEY",
    );
  const blocks = [...value.matchAll(/(-----BEGIN [A-Z0-9 ]+-----)([^-]+)(-----END [A-Z0-9 ]+-----)/g)];
  if (blocks.length < value.split("-----BEGIN").length - 1 || (blocks.length === 0 && value.includes("-----")))
    throw invalidString(`has PEM text in ${name} that is cut short`, WHOLE_PEM);
  if (blocks.length === 0)
    throw invalidString(
      `names a file in ${name}, and Tidemark reads no certificate files for a connection`,
      `Give the PEM text itself as the value${name === "sslrootcert" ? ", or use sslrootcert=system" : ""}.`,
    );
  return blocks
    .map(([, begin, body = "", end]) => [begin, ...(body.match(/\S{1,64}/g) ?? []), end].join("\n"))
    .join("\n");
}

/** Node passes over an authority that it cannot read, and then blames the server's certificate. */
function certificatesOf(parameters: Parameters, name: "sslrootcert" | "sslcert"): string | undefined {
  const pem = pemOf(parameters, name);
  try {
    if (pem !== undefined) new X509Certificate(pem);
    return pem;
  } catch {
    throw invalidString(`has PEM text in ${name} that is not a certificate, or a damaged one`, WHOLE_PEM);
  }
}

function tlsOf(parameters: Parameters): TlsSettings {
  const usesSystem = parameters.get("sslrootcert") === "system";
  const ca = usesSystem ? undefined : certificatesOf(parameters, "sslrootcert");
  const bySwitch = ({ true: "require", false: "disable", unset: "prefer" } as const)[
    choice(parameters, "ssl") ?? "unset"
  ];
  const mode = choice(parameters, "sslmode") ?? (usesSystem ? "verify-full" : bySwitch);
  const negotiation = choice(parameters, "sslnegotiation") ?? "postgres";

  // Anybody can get a certificate from a public authority, so one proves nothing unless its name is checked.
  if (!ca && mode !== "verify-full" && (usesSystem || mode === "verify-ca"))
    throw invalidString(
      `has sslmode=${mode} with no certificate of its own in sslrootcert`,
      "Use sslmode=verify-full, or give the authority's PEM text as sslrootcert.",
    );
  if (negotiation === "direct" && ["disable", "allow", "prefer"].includes(mode))
    throw invalidString(`has sslnegotiation=direct with sslmode=${mode}`, "Use sslmode=require or a stricter one.");
  const [cert, key] = [certificatesOf(parameters, "sslcert"), pemOf(parameters, "sslkey")];
  if ((cert === undefined) !== (key === undefined))
    throw invalidString("has only one of sslcert and sslkey", "Give the client's certificate and its key.");
  return {
    mode,
    negotiation,
    context: {
      ca,
      cert,
      key,
      crl: pemOf(parameters, "sslcrl"),
      passphrase: parameters.get("sslpassword"),
      minVersion: choice(parameters, "ssl_min_protocol_version"),
      maxVersion: choice(parameters, "ssl_max_protocol_version"),
    },
  };
}
