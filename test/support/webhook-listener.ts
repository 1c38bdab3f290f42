import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { SlackMessage } from "../../lib/domain/alerts";

/** A receiver of webhooks on loopback. */
export class WebhookListener {
  /** What it answers. Zero leaves the request unanswered. */
  status = 200;
  connections = 0;
  readonly requests: { path: string; headers: IncomingHttpHeaders; status: number; message: SlackMessage }[] = [];

  private readonly server = createServer((request, response) => {
    void text(request).then((body) => {
      const { status } = this;
      this.requests.push({ path: request.url!, headers: request.headers, status, message: JSON.parse(body) });
      if (status) response.writeHead(status, { Location: "/elsewhere" }).end(`You asked for ${request.url}`);
    });
  }).on("connection", () => this.connections++);

  static async start(): Promise<WebhookListener> {
    const listener = new WebhookListener();
    await once(listener.server.listen(0, "127.0.0.1"), "listening");
    return listener;
  }

  get host(): string {
    return `127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** The messages that it has accepted. */
  get delivered(): SlackMessage[] {
    return this.requests.filter(({ status }) => status === 200).map(({ message }) => message);
  }

  stop(): void {
    this.server.close().closeAllConnections();
  }
}
