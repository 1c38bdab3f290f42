import { z } from "zod";
import { openStore } from "../store/store";
import { openWorkerLink } from "../store/worker-link";
import { runWorker } from "../worker/run-worker";
import { runAsChild } from "./lifetime";
import { createLog } from "./log";

const STORE_CONNECTIONS_MAX = 2;

const [sourceId, name] = z.tuple([z.string(), z.string()]).parse(process.argv.slice(2));
const environment = z.object({ TIDEMARK_STORE_URL: z.string(), TIDEMARK_SECRET_KEY: z.string() }).parse(process.env);

await runAsChild(`tidemark worker ${name}`, async (signal) => {
  const store = openStore({
    url: environment.TIDEMARK_STORE_URL,
    secretKey: environment.TIDEMARK_SECRET_KEY,
    connectionsMax: STORE_CONNECTIONS_MAX,
  });
  const log = createLog("worker").child({ source: name });
  await runWorker({ link: openWorkerLink(store, sourceId), log, signal });
});
