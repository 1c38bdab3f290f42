/** What hosted services put between a client and PostgreSQL, and the roles that they set up, on loopback. */
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { Transform } from "node:stream";
import type { Side } from "../support/rig";

export interface Quirks {
  /** The process id that it announces is not the backend's. */
  makesUpPid?: boolean;
  /** Simple queries that end in an error of the server's. */
  refuses?: { sql: RegExp; state: string };
}

/** Its proxy takes cancel requests for every compute, so it gives out keys of its own. */
export const NEON: Quirks = { makesUpPid: true };
/** supautils raises the role's rights in its hook for utility statements, which a function call never passes. */
export const SUPABASE: Quirks = { refuses: { sql: /set_config\('session_replication_role'/, state: "42501" } };
/** The report names no code. */
export const AZURE: Quirks = { refuses: { sql: /^TIMELINE_HISTORY/, state: "0A000" } };

/** The first is the provider's superuser. */
export const PROVIDER_ROLES = {
  rds: ["rdsadmin", "rds_superuser", "rds_replication"],
  cloud_sql: ["cloudsqladmin", "cloudsqlsuperuser"],
  azure: ["azuresu", "azure_pg_admin"],
  supabase: ["supabase_admin", "authenticator", "supabase_auth_admin", "supabase_storage_admin"],
  neon: ["cloud_admin", "neon_superuser"],
};

export function createRolesSql(service: keyof typeof PROVIDER_ROLES): string {
  return PROVIDER_ROLES[service].map((role, place) => `CREATE ROLE ${role} ${place ? "" : "SUPERUSER"};`).join("");
}

function eachMessage(startsUntyped: boolean, change: (message: Buffer, type: string) => Buffer): Transform {
  let [rest, typeBytes] = [Buffer.alloc(0), startsUntyped ? 0 : 1];
  return new Transform({
    transform(chunk: Buffer, _, done) {
      for (rest = Buffer.concat([rest, chunk]); rest.length >= typeBytes + 4; typeBytes = 1) {
        const length = typeBytes + rest.readUInt32BE(typeBytes);
        if (rest.length < length) break;
        this.push(change(rest.subarray(0, length), rest.toString("latin1", 0, typeBytes)));
        rest = rest.subarray(length);
      }
      done();
    },
  });
}

function simpleQuery(sql: string): Buffer {
  const message = Buffer.from(`Q....${sql}\0`);
  message.writeUInt32BE(message.length - 1, 1);
  return message;
}

/** A service's one address. It gives each client a connection of its own to the server that it leads to. */
export class ServiceAddress {
  connections = 0;
  refusals = 0;
  private readonly sockets = new Set<Socket>();
  private readonly listener = createServer({ noDelay: true }, (client) => {
    this.accept(client);
  });

  private constructor(
    private serverPort: number | null,
    private readonly quirks: Quirks,
  ) {}

  static async before(serverPort: number, quirks: Quirks = {}): Promise<ServiceAddress> {
    const address = new ServiceAddress(serverPort, quirks);
    await once(address.listener.listen(0, "127.0.0.1"), "listening");
    return address;
  }

  get port(): number {
    return (this.listener.address() as AddressInfo).port;
  }

  urlOf({ url }: Pick<Side, "url">): string {
    return `${url.replace(/:\d+\//, `:${this.port}/`)}?sslmode=disable`;
  }

  /** Cuts every connection. Null leads nowhere. */
  leadTo(serverPort: number | null): void {
    this.serverPort = serverPort;
    for (const socket of this.sockets) socket.destroy();
  }

  close(): void {
    this.leadTo(null);
    this.listener.close();
  }

  private accept(client: Socket): void {
    if (this.serverPort === null) return void client.destroy();
    this.connections++;
    const { makesUpPid, refuses } = this.quirks;
    const server = connect({ host: "127.0.0.1", port: this.serverPort, noDelay: true });
    const request = (message: Buffer, type: string) => {
      if (type !== "Q" || !refuses?.sql.test(message.toString("utf8", 5))) return message;
      this.refusals++;
      return simpleQuery(`DO $$BEGIN RAISE 'refused by the service' USING ERRCODE = '${refuses.state}'; END$$`);
    };
    const answer = (message: Buffer, type: string) => {
      // Above any real one.
      if (type === "K" && makesUpPid) message.writeInt32BE(randomInt(2 ** 23, 2 ** 31), 5);
      return message;
    };
    client.pipe(eachMessage(true, request)).pipe(server).pipe(eachMessage(false, answer)).pipe(client);
    for (const [socket, other] of [
      [client, server],
      [server, client],
    ] as const) {
      this.sockets.add(socket);
      socket.on("error", () => other.destroy()).on("close", () => this.sockets.delete(socket));
    }
    client.on("close", () => server.end().unpipe().resume());
  }
}
