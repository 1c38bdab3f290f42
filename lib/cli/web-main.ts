import { createServer } from "node:http";
import next from "next";
import { runAsChild, untilAborted } from "./lifetime";
import { listen } from "./listen";
import { PACKAGE_ROOT } from "./package-root";
import { admitRequest } from "./request-guard";
import type { WebSettings } from "./web-child";

const settings = JSON.parse(process.argv[2] ?? "") as WebSettings;
const { host, port, dev } = settings;

await runAsChild("tidemark web", async (signal) => {
  // Next.js logs these itself and goes on, since they concern one request.
  process.removeAllListeners("uncaughtException");
  const server = createServer();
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
