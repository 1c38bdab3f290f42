/** Connects as libpq does. `pg` gets each setting spelled out, since it would fill gaps from the environment and from files. */
import { isIP } from "node:net";
import tls from "node:tls";
import pg from "pg";
import { DefiniteError, messageOf, ProblemError, TransientError, type Problem } from "../domain/problem";
import {
  describeHost,
  parseConnectionString,
  type ConnectionSettings,
  type Host,
  type TlsSettings,
} from "./connection-string";
import { invalidString } from "./connection-syntax";
import { readPasswordFile } from "./password-file";
import { poolerProblem } from "./pooler";
import { databaseErrorOf, sqlStateOf } from "./sqlstate";

export interface DialOptions {
  applicationName: string;
  /** Opens a walsender for the database, which takes replication commands and SQL without parameters. */
  replication?: boolean;
  /** Without it, a query may take any time. */
  queryTimeoutMs?: number;
}

type SessionKind = Exclude<ConnectionSettings["sessionKind"], "prefer-standby">;

interface Attempt extends DialOptions {
  settings: ConnectionSettings;
  host: Host;
  sessionKind: SessionKind;
}

const KEEPALIVE_IDLE_MS = 10_000;
/** Some seconds of hashing. The driver's own bound is 100,000, and with none a server could keep a thread busy for long. */
const SCRAM_ITERATIONS_MAX = 10_000_000;
const LOGIN_REFUSED = "28000";
const PROTOCOL_VIOLATION = "08P01";
const CANNOT_CONNECT_NOW = "57P03";
/** `pg` gives this error no code. */
export const NO_TLS = "The server does not support SSL connections";

/** Whether to use TLS, in the order of trying. */
const ENCRYPTION: Record<TlsSettings["mode"], boolean[]> = {
  disable: [false],
  allow: [false, true],
  prefer: [true, false],
  require: [true],
  "verify-ca": [true],
  "verify-full": [true],
};

const SESSION_TESTS: Record<Exclude<SessionKind, "any">, string> = {
  "read-write": "NOT pg_catalog.current_setting('transaction_read_only')::bool",
  "read-only": "pg_catalog.current_setting('transaction_read_only')::bool",
  primary: "NOT pg_catalog.pg_is_in_recovery()",
  standby: "pg_catalog.pg_is_in_recovery()",
};

/** Tries each host in turn, until one is of the kind asked for or turns the login down. */
export async function dial(target: string | ConnectionSettings, options: DialOptions): Promise<pg.Client> {
  const settings = typeof target === "string" ? parseConnectionString(target) : target;
  const kinds: SessionKind[] = settings.sessionKind === "prefer-standby" ? ["standby", "any"] : [settings.sessionKind];
  const failures = new Map<Host, unknown>();
  for (const sessionKind of kinds)
    for (const host of settings.hosts)
      try {
        return await dialHost({ ...options, settings, host, sessionKind });
      } catch (error) {
        const isAnswer = databaseErrorOf(error) !== undefined && sqlStateOf(error) !== CANNOT_CONNECT_NOW;
        if (isAnswer || lacksPassword(error) || error instanceof DefiniteError) throw error;
        failures.set(host, error);
      }

  const [cause] = failures.values();
  if (failures.size === 1) throw cause;
  const reasons = [...failures].map(([host, error]) => `${describeHost(host)}: ${messageOf(error)}`);
  const problem: Problem = {
    code: "unreachable",
    message: `No host could be used. ${reasons.join("; ")}`,
    hint: "Check the hosts and target_session_attrs in the connection string, and that the servers are up.",
  };
  throw new TransientError(problem, { cause });
}

async function dialHost(attempt: Attempt): Promise<pg.Client> {
  const isUnixSocket = attempt.host.address.startsWith("/");
  const [first = false, second] = isUnixSocket ? [false] : ENCRYPTION[attempt.settings.tls.mode];
  try {
    return await connect(attempt, first);
  } catch (error) {
    if (second === undefined || !mayDependOnEncryption(error)) throw error;
    return connect(attempt, second).catch((later: unknown) => {
      const saysLess = messageOf(later) === NO_TLS || isLoginRefused(later);
      throw saysLess && messageOf(error) !== NO_TLS ? error : later;
    });
  }
}

function isLoginRefused(error: unknown): boolean {
  return error instanceof pg.DatabaseError && error.code === LOGIN_REFUSED;
}

/** True of a failed handshake and of a refusal by pg_hba.conf, and not of a server that was never reached. */
function mayDependOnEncryption(error: unknown): boolean {
  if (error instanceof pg.DatabaseError) return isLoginRefused(error);
  if (error instanceof ProblemError || error instanceof AggregateError) return false;
  return !["connect", "getaddrinfo"].includes((error as NodeJS.ErrnoException).syscall ?? "");
}

function secureContextOf({ context }: TlsSettings): tls.SecureContext | undefined {
  if (Object.values<string | undefined>(context).every((value) => value === undefined)) return undefined;
  try {
    return tls.createSecureContext(context);
  } catch (error) {
    throw invalidString(
      `has TLS settings that cannot be used: ${messageOf(error)}`,
      "Check that sslcert and sslkey belong together, and sslpassword if the key is encrypted.",
    );
  }
}

function tlsOptions(settings: TlsSettings, { name }: Host): tls.ConnectionOptions {
  const checksName = settings.mode === "verify-full";
  // Unlike Node, libpq accepts an IP address as the common name, if the certificate lists no other address.
  const isNamedByAddress = ({ subject, subjectaltname = "" }: tls.PeerCertificate): boolean =>
    isIP(name) !== 0 && subject.CN === name && !subjectaltname.includes("IP Address:");
  return {
    secureContext: secureContextOf(settings),
    servername: isIP(name) ? undefined : name,
    rejectUnauthorized: checksName || settings.context.ca !== undefined,
    checkServerIdentity: (_, certificate) =>
      checksName && !isNamedByAddress(certificate) ? tls.checkServerIdentity(name, certificate) : undefined,
  };
}

function unboundChannel(): DefiniteError {
  return new DefiniteError({
    code: "channel_binding",
    message: "The connection string requires channel binding, which the server did not use.",
    hint: "It takes TLS and scram-sha-256 authentication. Set those up, or remove channel_binding=require.",
  });
}

/** A file is read anew each time. */
export async function readPassword({ password, passwordFile }: ConnectionSettings): Promise<string | undefined> {
  return passwordFile === undefined ? password : readPasswordFile(passwordFile);
}

/** A server was reached and asked for a password, and there was none to give. */
export function lacksPassword(error: unknown): boolean {
  return error instanceof ProblemError && ["password_file", "wrong_password"].includes(error.problem.code);
}

async function passwordOf(settings: ConnectionSettings): Promise<string> {
  const password = await readPassword(settings);
  if (password !== undefined) return password;
  throw new DefiniteError({
    code: "wrong_password",
    message: `The server asks for the password of ${settings.user}, and the connection string has none.`,
    hint: "Put the password in the connection string, or name a password_file. PGPASSWORD and .pgpass are not used.",
  });
}

/** The server and the file cannot change at the same moment, so a source must outlast the time between. */
function stalePassword(cause: unknown): TransientError {
  return new TransientError(
    {
      code: "wrong_password",
      message: `The server turned down the password in the password_file: ${messageOf(cause)}`,
      hint: "Check whatever keeps that file current. Tidemark reads it again at each attempt.",
    },
    { cause },
  );
}

async function connect(attempt: Attempt, encrypted: boolean): Promise<pg.Client> {
  const { settings, host } = attempt;
  const mustBind = settings.channelBinding === "require";
  const binding = { offered: false, done: false };
  const login = { usesFile: false };
  const config: pg.ClientConfig & {
    sslnegotiation: string;
    enableChannelBinding: boolean;
    scramMaxIterations: number;
  } = {
    host: host.address,
    port: host.port,
    user: settings.user,
    database: settings.database,
    password: () => {
      if (mustBind && !binding.offered) throw unboundChannel();
      login.usesFile = settings.passwordFile !== undefined;
      return passwordOf(settings);
    },
    scramMaxIterations: SCRAM_ITERATIONS_MAX,
    ssl: encrypted && tlsOptions(settings.tls, host),
    sslnegotiation: encrypted ? settings.tls.negotiation : "postgres",
    enableChannelBinding: encrypted && settings.channelBinding !== "disable",
    application_name: attempt.applicationName,
    client_encoding: "utf8",
    query_timeout: attempt.queryTimeoutMs,
    keepAlive: true,
    keepAliveInitialDelayMillis: KEEPALIVE_IDLE_MS,
  };
  const client = new pg.Client(config);
  // No value in the configuration stands for "none", so PGOPTIONS and PGREPLICATION are undone here.
  Object.assign((client as pg.Client & { connectionParameters: object }).connectionParameters, {
    options: settings.options,
    replication: attempt.replication ? "database" : undefined,
  });
  client.connection.once("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
    binding.offered = encrypted && mechanisms.includes("SCRAM-SHA-256-PLUS");
  });
  client.connection.once("authenticationSASLFinal", () => (binding.done = binding.offered));

  // Until the caller listens, a failure reaches us through the call that is under way.
  client.on("error", () => undefined);
  const timer = setTimeout(() => client.connection.stream.destroy(timedOut(attempt)), settings.connectTimeoutMs);
  try {
    await client.connect();
    if (mustBind && !binding.done) throw unboundChannel();
    await checkSessionKind(client, attempt);
    return client;
  } catch (error) {
    client.connection.stream.destroy();
    if (isFromPooler(error))
      throw new DefiniteError(poolerProblem(describeHost(host), `It answered: ${messageOf(error)}`));
    // A token is turned down with 28000, and a password with 28P01.
    throw login.usesFile && sqlStateOf(error)?.startsWith("28") ? stalePassword(error) : error;
  } finally {
    clearTimeout(timer);
  }
}

/** PgBouncer turns every login down with this one code, and unlike PostgreSQL names no routine. */
function isFromPooler(error: unknown): boolean {
  return error instanceof pg.DatabaseError && error.code === PROTOCOL_VIOLATION && error.routine === undefined;
}

function timedOut({ host, settings }: Attempt): TransientError {
  return new TransientError({
    code: "unreachable",
    message: `${describeHost(host)} did not answer within ${String(settings.connectTimeoutMs / 1000)} s.`,
    hint: "Check the host and port, and that no firewall is in the way. connect_timeout sets the limit.",
  });
}

async function checkSessionKind(client: pg.Client, { host, sessionKind }: Attempt): Promise<void> {
  if (sessionKind === "any") return;
  const { rowCount } = await client.query(`SELECT WHERE ${SESSION_TESTS[sessionKind]}`);
  if (rowCount === 1) return;
  await client.end();
  throw new TransientError({
    code: "wrong_kind_of_server",
    message: `${describeHost(host)} does not match target_session_attrs=${sessionKind}.`,
    hint: "Name a server that does, or change target_session_attrs.",
  });
}
