import { createServer } from "node:http";
import next from "next";
import { runAsChild, untilAborted } from "./lifetime";
import { listen } from "./listen";
import { PACKAGE_ROOT } from "./package-root";
import { admitRequest } from "./request-guard";
import type { WebSettings } from "./web-child";

/**
 * A request that is sent as an idle connection closes is lost. With Node's five seconds, one stall of the server does
 * that to a client that polls. This also outlasts the minute for which many proxies keep a connection.
 */
const KEEP_ALIVE_MS = 65_000;

const settings = JSON.parse(process.argv[2] ?? "") as WebSettings;
const { host, port, dev } = settings;

await runAsChild("tidemark web", async (signal) => {
  // Next.js logs these itself and goes on, since they concern one request.
  process.removeAllListeners("uncaughtException");
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS });
  const app = next({ dev, dir: PACKAGE_ROOT, hostname: host, port, httpServer: server });
  await app.prepare();
  const handle = app.getRequestHandler();
  server.on("request", (request, response) => {
    if (admitRequest(request, response, settings)) void handle(request, response);
  });
  await listen(server, { host, port });
  process.send?.("listening", () => undefined);

  await untilAborted(signal);
  server.close();
  server.closeAllConnections();
  await app.close();
});
