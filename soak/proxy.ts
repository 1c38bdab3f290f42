/**
 * Stands between Tidemark and a server, and reads what Tidemark sends. That is how a fault finds an exact point of the
 * worker's work with no hook in the product. It shares no code with the product's own reading of the protocol.
 */
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";

export interface Tripwire {
  /** A statement, or one of the two names below. */
  at: RegExp;
  /** What the same transaction must have run before. */
  within?: RegExp;
  /** What any connection must have run since the trap was set. */
  since?: RegExp;
  /** `before`: the server never gets it. `after`: the server has done it, and its answer is withheld. */
  when: "before" | "after";
}

export const END_OF_COPY = /^end of copy$/;
export const ACKNOWLEDGEMENT = /^acknowledgement$/;

const WORKER = /application_name\0tidemark [0-9a-f]{8}-/;
const ENDS_TRANSACTION = /(^|;)\s*(COMMIT|ROLLBACK);?\s*$/;
const READY_IN_FAILED_TRANSACTION = Buffer.from("Z\0\0\0\x05E");
const TLS_REQUEST = Buffer.from("0000000804d2162f", "hex");

interface Trap extends Tripwire {
  spring(link: Link): void;
}

/** Gives the whole messages that each chunk completes. A client's first has no type byte. */
function splitter(startsUntyped: boolean): (chunk: Buffer) => Buffer[] {
  let rest = Buffer.alloc(0);
  let typeBytes = startsUntyped ? 0 : 1;
  return (chunk) => {
    const messages: Buffer[] = [];
    for (rest = Buffer.concat([rest, chunk]); rest.length >= typeBytes + 4; typeBytes = 1) {
      const length = typeBytes + rest.readUInt32BE(typeBytes);
      if (rest.length < length) break;
      messages.push(rest.subarray(0, length));
      rest = rest.subarray(length);
    }
    return messages;
  };
}

function typeOf(message: Buffer): string {
  return message.toString("latin1", 0, 1);
}

/** A simple query and a Sync are each answered by one ReadyForQuery. */
function awaitsAnswer(message: Buffer): boolean {
  return ["Q", "S"].includes(typeOf(message));
}

/** One connection. */
export class Link {
  /** Resolves once Tidemark has let go of it. */
  readonly abandoned: Promise<void>;
  /** The SQLSTATE of the server's last error. */
  errorCode: string | null = null;
  private isWorkers: boolean | null = null;
  private lastParse: Buffer = Buffer.alloc(0);
  /** `finishing`: a trap waits for the server's answer. `silent`: nothing passes, not even a close. */
  private state: "open" | "finishing" | "silent" = "open";
  private readonly prepared = new Map<string, string>();
  private readonly withheld: Buffer[] = [];
  private transaction: string[] = [];
  private endedTransaction: string[] = [];
  /** The login is the first. */
  private answersDue = 1;
  private onAnswered: (() => void) | null = null;

  constructor(
    private readonly client: Socket,
    private readonly server: Socket,
    private readonly watched: RegExp,
    private readonly takeTrap: (statement: string, earlier: string[]) => Trap | null,
  ) {
    const [fromClient, fromServer] = [splitter(true), splitter(false)];
    client.on("data", (chunk: Buffer) => {
      // Later releases of PgBouncer ask for it by default.
      if (chunk.equals(TLS_REQUEST)) return void client.write("N");
      server.cork();
      for (const message of fromClient(chunk)) this.request(message);
      server.uncork();
    });
    server.on("data", (chunk: Buffer) => {
      if (this.state === "open") client.write(chunk);
      for (const message of fromServer(chunk)) {
        if (typeOf(message) === "Z") this.answersDue--;
        // A COMMIT that was sent behind a statement which failed has been skipped.
        if (message.equals(READY_IN_FAILED_TRANSACTION) && this.transaction.length === 0)
          this.transaction = this.endedTransaction;
        if (typeOf(message) === "E") this.errorCode = /\0C(\w{5})\0/.exec(message.toString())?.[1] ?? null;
      }
      if (this.answersDue === 0) this.onAnswered?.();
    });
    for (const [socket, other] of [
      [client, server],
      [server, client],
    ] as const)
      socket
        .on("error", () => undefined)
        .on("close", () => {
          if (this.state !== "silent") other.end();
        });
    server.on("close", () => this.onAnswered?.());
    this.abandoned = new Promise((resolve) => client.once("close", resolve));
  }

  /** What the server shows as `client_port`. */
  get port(): number | undefined {
    return this.server.localPort;
  }

  silence(): void {
    this.state = "silent";
  }

  cut(): void {
    this.client.destroy();
    this.server.destroy();
  }

  /** Runs a statement in the server's session, unknown to Tidemark. */
  inject(sql: string): Promise<void> {
    const query = Buffer.from(`Q....${sql}\0`);
    query.writeUInt32BE(query.length - 1, 1);
    // A simple query makes the server forget the unnamed statement.
    this.withheld.unshift(this.lastParse);
    return this.deliver([query]);
  }

  /** Lets the server have what was kept from it, however late. */
  deliverWithheld(): Promise<void> {
    this.errorCode = null;
    return this.deliver(this.withheld.splice(0));
  }

  private deliver(messages: Buffer[]): Promise<void> {
    for (const message of messages) this.forward(message);
    return new Promise((resolve) => {
      this.onAnswered = resolve;
      if (this.server.destroyed || this.answersDue === 0) resolve();
    });
  }

  private forward(message: Buffer): void {
    if (awaitsAnswer(message)) this.answersDue++;
    this.server.write(message);
  }

  private request(message: Buffer): void {
    this.isWorkers ??= this.watched.test(message.toString());
    const statement = this.isWorkers && this.state === "open" ? this.statementOf(message) : null;
    const trap = statement === null ? null : this.takeTrap(statement, this.transaction);
    if (statement !== null && ENDS_TRANSACTION.test(statement))
      [this.endedTransaction, this.transaction] = [this.transaction, []];
    else if (statement !== null) this.transaction = [statement, ...this.transaction];
    // Outside a transaction nothing ends the list.
    this.transaction.splice(200);

    if (trap?.when === "before") {
      this.silence();
      trap.spring(this);
    } else if (trap) {
      this.state = "finishing";
      this.onAnswered = () => {
        this.silence();
        trap.spring(this);
      };
    }
    if (this.state === "silent") this.withheld.push(message);
    else this.forward(message);
  }

  /** What a message makes the server do. */
  private statementOf(message: Buffer): string | null {
    const type = typeOf(message);
    if (type === "c") return "end of copy";
    if (type === "d")
      return message.length === 39 && message.toString("latin1", 5, 6) === "r" ? "acknowledgement" : null;
    const [first = "", second = ""] = message.toString("utf8", 5, 200_000).split("\0", 2);
    if (type === "P") this.prepared.set(first, second);
    if (type === "P" && first === "") this.lastParse = message;
    if (type === "B") return this.prepared.get(second) ?? null;
    return type === "Q" ? first : null;
  }
}

export class Proxy {
  private isRefusing = false;
  private readonly links = new Set<Link>();
  private readonly listener = createServer({ noDelay: true });
  private readonly armed = new Set<Trap>();

  private constructor(private readonly watched: RegExp) {}

  /** `watched` tells a worker's connections by their login. */
  static async before(serverPort: number, watched = WORKER): Promise<Proxy> {
    const proxy = new Proxy(watched);
    proxy.listener.on("connection", (client) => {
      proxy.accept(client, serverPort);
    });
    await once(proxy.listener.listen(0, "127.0.0.1"), "listening");
    return proxy;
  }

  get port(): number {
    return (this.listener.address() as AddressInfo).port;
  }

  /** The server's `url` by way of this proxy, which reads only plain text. */
  urlFor(url: string): string {
    return Object.assign(new URL(url), { port: String(this.port), search: "sslmode=disable" }).href;
  }

  /** Silences the first of a worker's connections that reaches the tripwire, and gives it. */
  trap(tripwire: Tripwire): Promise<Link> {
    return new Promise((spring) => this.armed.add({ ...tripwire, spring }));
  }

  silenceAll(): Link[] {
    for (const link of this.links) link.silence();
    return [...this.links];
  }

  silence(port: number): void {
    for (const link of this.links) if (link.port === port) link.silence();
  }

  cutAll(): void {
    for (const link of this.links) link.cut();
  }

  /** Cuts every connection, and turns new ones away for the length of `work`. */
  async outage(work: () => Promise<unknown>): Promise<void> {
    this.isRefusing = true;
    this.cutAll();
    await work();
    this.isRefusing = false;
  }

  async close(): Promise<void> {
    this.cutAll();
    await once(this.listener.close(), "close");
  }

  /** A query may hold several statements, and so meet all of a tripwire by itself. */
  private takeTrap(query: string, earlier: string[]): Trap | null {
    for (const trap of this.armed) if (trap.since?.test(query)) delete trap.since;
    const trap = [...this.armed].find(({ at, within, since }) => {
      const place = since ? -1 : query.search(at);
      return place >= 0 && (!within || [query.slice(0, place), ...earlier].some((sql) => within.test(sql)));
    });
    if (trap) this.armed.delete(trap);
    return trap ?? null;
  }

  private accept(client: Socket, port: number): void {
    if (this.isRefusing) {
      client.destroy();
      return;
    }
    const server = connect({ host: "127.0.0.1", port, noDelay: true });
    const link = new Link(client, server, this.watched, (statement, earlier) => this.takeTrap(statement, earlier));
    this.links.add(link);
    const forget = (): void => {
      if (client.destroyed && server.destroyed) this.links.delete(link);
    };
    for (const socket of [client, server]) socket.on("close", forget);
  }
}
