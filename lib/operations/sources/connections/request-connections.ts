import pg from "pg";
import { passWriteRefusal } from "../../../destination/write-refusal";
import type { ServiceName } from "../../../domain/hosted-services";
import { messageOf, ProblemError, Refusal, type Problem } from "../../../domain/problem";
import type { Endpoint } from "../../../domain/views/endpoint";
import { Connection } from "../../../postgres/connection";
import { SERVICE_SQL } from "../../../postgres/hosted-service";
import type { ConnectionUrls } from "../../../store/sources/sources";
import { connectionProblem } from "./connection-problem";

export type Side = "upstream" | "primary" | "destination";

/** An open connection, with what most checks need to know of it. */
export interface Server {
  side: Side;
  connection: Connection;
  endpoint: Endpoint;
  /** Quoted where SQL needs it, for the statements that fix problems. */
  sqlRole: string;
  sqlDatabase: string;
  version: string;
  isStandby: boolean;
  service: ServiceName | null;
  /**
   * Tells one database of one running server from every other, under any address. A system identifier does not,
   * since a server restored from another's backup shares it.
   */
  databaseKey: string;
}

/** A server could not be reached or stopped answering, so asking again may help. */
export class ServerTrouble extends Refusal {}

const REQUEST_MS_MAX = 300_000;

const FACTS_SQL = `
  SELECT current_user AS role, current_database() AS database,
    quote_ident(current_user) AS "sqlRole", quote_ident(current_database()) AS "sqlDatabase",
    split_part(current_setting('server_version'), ' ', 1) AS version, pg_is_in_recovery() AS "isStandby",
    format('%s %s', pg_postmaster_start_time(), oid) AS "databaseKey", ${SERVICE_SQL} AS service
  FROM pg_database WHERE datname = current_database()`;

/** The servers of one request. Each is connected to when it is first needed. */
export class RequestConnections {
  private readonly opening = new Map<Side, Promise<Server>>();
  private readonly connections: Connection[] = [];

  private constructor(
    private readonly urls: Partial<ConnectionUrls>,
    private readonly signal: AbortSignal,
    private readonly label?: string,
  ) {}

  /** What goes wrong on a server becomes a refusal. `label` is what messages call a server whose side is unknown. */
  static async using<Result>(
    urls: Partial<ConnectionUrls>,
    work: (servers: RequestConnections) => Promise<Result>,
    { signal = AbortSignal.timeout(REQUEST_MS_MAX), label }: { signal?: AbortSignal; label?: string } = {},
  ): Promise<Result> {
    const servers = new RequestConnections(urls, signal, label);
    try {
      return await work(servers);
    } catch (error) {
      throw servers.asRefusal(error);
    } finally {
      await Promise.allSettled(servers.opening.values());
      await Promise.all(servers.connections.map((connection) => connection.close()));
    }
  }

  get hasPrimary(): boolean {
    return Boolean(this.urls.primary_url);
  }

  open(side: Side): Promise<Server> {
    const opening = this.opening.get(side) ?? this.connect(side);
    this.opening.set(side, opening);
    return opening;
  }

  /** Where publications are made: the upstream itself, or a standby's primary if its address is known. */
  async publisher(): Promise<Server | null> {
    const upstream = await this.open("upstream");
    if (!upstream.isStandby) return upstream;
    return this.hasPrimary ? this.open("primary") : null;
  }

  private async connect(side: Side): Promise<Server> {
    const url = this.urls[`${side}_url`];
    if (!url) throw new Error(`the request has no ${side}`);
    try {
      const connection = await Connection.open(url, { applicationName: "tidemark", signal: this.signal });
      this.connections.push(connection);
      if (side === "destination") await passWriteRefusal(connection);
      const { role, database, ...facts } = await connection.row<
        Omit<Server, "side" | "connection" | "endpoint"> & Pick<Endpoint, "role" | "database">
      >(FACTS_SQL);
      const { host, port } = connection.client;
      return { ...facts, side, connection, endpoint: { host, port, database, role } };
    } catch (error) {
      throw new ServerTrouble(422, connectionProblem(this.label ?? side, error), { cause: error });
    }
  }

  private asRefusal(error: unknown): unknown {
    if (error instanceof Refusal) return error;
    if (error instanceof ProblemError) return new Refusal(422, error.problem, { cause: error });
    if (!(error instanceof pg.DatabaseError) && !this.connections.some(({ lost }) => lost.aborted)) return error;
    const problem: Problem = {
      code: "server_error",
      message: `A database could not answer: ${messageOf(error)}`,
      hint: "If a table is locked or a server is restarting, try again in a moment.",
    };
    return new ServerTrouble(409, problem, { cause: error });
  }
}
