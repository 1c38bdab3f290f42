import { spawn, type ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import path from "node:path";
import { freePort } from "../../lib/cluster/free-port";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { until } from "./until";

export interface ProductOptions {
  /** The caller's to remove. Without it, a temporary one lasts until `destroy`. */
  dataDir?: string;
  /** An undefined value unsets the variable. */
  env?: Record<string, string | undefined>;
  args?: string[];
  command?: "serve" | "demo";
  /** Another build's command, as an executable file. */
  cli?: string;
}

export interface Answer {
  status: number;
  text: string;
}

const CLI = path.join(import.meta.dirname, "../../dist/cli.js");
const START_SECONDS_MAX = 180;

/** The built `tidemark` command, run as a user runs it. `npm run build` makes it. */
export class Product {
  readonly url: string;
  readonly token: string;
  readonly cli: string;
  private child?: ChildProcess;
  private closed: Promise<unknown> = Promise.resolve();
  private output = "";

  constructor(
    readonly port: number,
    readonly dataDir: string,
    private readonly options: ProductOptions,
  ) {
    this.url = `http://127.0.0.1:${port}`;
    this.cli = options.cli ?? CLI;
    this.token = options.env?.TIDEMARK_TOKEN ?? randomUUID();
  }

  get pid(): number {
    return this.child!.pid!;
  }

  /** Rejects, with the command's output, if it ends before it serves. */
  async start(): Promise<void> {
    const { command = "serve", args = [], env } = this.options;
    const inherited = Object.entries(process.env).filter(([name]) => !/^TIDEMARK_(?!POSTGRES_BIN)/.test(name));
    const place = command === "serve" ? ["--data-dir", this.dataDir] : [];
    const [program, ...script] = this.options.cli ? [this.cli] : [process.execPath, CLI];
    const child = spawn(program, [...script, command, "--port", String(this.port), ...place, ...args], {
      env: { ...Object.fromEntries(inherited), NODE_ENV: "production", TIDEMARK_TOKEN: this.token, ...env },
      stdio: ["ignore", "pipe", "pipe"],
    });
    const earlier = this.output.length;
    for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", this.write);
    const kill = () => child.kill();
    process.once("exit", kill);
    let ended = false;
    this.child = child;
    this.closed = once(child, "close").then(() => {
      ended = true;
      process.off("exit", kill);
    });

    const serves = () => this.output.includes("Tidemark is running at", earlier);
    await until("Tidemark starts", () => ended || serves(), START_SECONDS_MAX);
    if (!serves()) throw new Error(`Tidemark ended with code ${child.exitCode}:\n${this.output.slice(earlier)}`);
  }

  /** Resolves, with the exit code, once the command and the children that share its output have ended. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number | null> {
    this.child?.kill(signal);
    await this.closed;
    return this.child?.exitCode ?? null;
  }

  async destroy(): Promise<void> {
    await this.stop();
    if (!this.options.dataDir) await removeDirectory(this.dataDir);
  }

  /** All that its processes have written, over all starts. TIDEMARK_TEST_LOG=1 also prints it as it comes. */
  log(): string {
    return this.output;
  }

  /** Any route. A null token sends none. */
  async call(method: string, route: string, body?: unknown, token: string | null = this.token): Promise<Answer> {
    const response = await fetch(this.url + route, {
      method,
      headers: { "content-type": "application/json", ...(token === null ? {} : { authorization: `Bearer ${token}` }) },
      body: body === undefined ? undefined : JSON.stringify(body),
    });
    return { status: response.status, text: await response.text() };
  }

  /** A route under /api/v1 that must succeed. Gives its JSON. */
  async api(method: string, route: string, body: unknown = method === "POST" ? {} : undefined): Promise<any> {
    const { status, text } = await this.call(method, `/api/v1${route}`, body);
    if (status >= 300) throw new Error(`${method} ${route} answered ${status}: ${text}`);
    return text ? JSON.parse(text) : undefined;
  }

  private readonly write = (text: string): void => {
    this.output += text;
    if (process.env.TIDEMARK_TEST_LOG) process.stderr.write(text);
  };
}

export async function startProduct(options: ProductOptions = {}): Promise<Product> {
  const dataDir = options.dataDir ?? (await makeScratchDirectory("tidemark-product-"));
  const product = new Product(await freePort(), dataDir, options);
  try {
    await product.start();
    return product;
  } catch (error) {
    await product.destroy();
    throw error;
  }
}
