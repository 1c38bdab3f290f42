import { createServer } from "node:http";
import next from "next";
import { isAllowedHost } from "./allowed-hosts";
import { runAsChild, untilAborted } from "./lifetime";
import { listen } from "./listen";
import { PACKAGE_ROOT } from "./package-root";
import type { WebSettings } from "./web-child";

const { host, port, allowedHosts, dev } = JSON.parse(process.argv[2] ?? "") as WebSettings;

const FOREIGN_HOST = JSON.stringify({
  error: {
    code: "unknown_host",
    message: "Tidemark does not answer under this host name.",
    hint: "Start it with --allow-host NAME, or reach it by its address.",
  },
});

await runAsChild("tidemark web", async (signal) => {
  const server = createServer();
  const app = next({ dev, dir: PACKAGE_ROOT, hostname: host, port, httpServer: server });
  await app.prepare();
  const handle = app.getRequestHandler();
  server.on("request", (request, response) => {
    if (isAllowedHost(request.headers.host, allowedHosts)) void handle(request, response);
    else response.writeHead(421, { "content-type": "application/json" }).end(FOREIGN_HOST);
  });
  await listen(server, { host, port });
  process.send?.("listening", () => undefined);

  await untilAborted(signal);
  server.close();
  server.closeAllConnections();
  await app.close();
});
