import { once } from "node:events";
import * as z from "zod";
import { msUntilBeat } from "../domain/beat";
import { openStore } from "../store/store";
import { WORKER_STORE_CONNECTIONS_MAX } from "../store/workers/worker-link";
import { PULSE_MS, type SourceName } from "../supervisor/worker-process";
import { runForkedWorker } from "../worker/runtime/lease";
import { runAsChild } from "./lifetime";
import { createLog } from "./log";

const environment = z.object({ TIDEMARK_STORE_URL: z.string(), TIDEMARK_SECRET_KEY: z.string() }).parse(process.env);

await runAsChild("tidemark idle", async (signal) => {
  const pulse = (): void => {
    process.send?.("alive", () => undefined);
    setTimeout(pulse, msUntilBeat(PULSE_MS));
  };
  pulse();
  const log = createLog("worker");
  const store = openStore({
    url: environment.TIDEMARK_STORE_URL,
    secretKey: environment.TIDEMARK_SECRET_KEY,
    connectionsMax: WORKER_STORE_CONNECTIONS_MAX,
  });
  const [source] = (await once(process, "message", { signal }).catch(() => [])) as SourceName[];
  if (!source) return;
  process.title = `tidemark worker ${source.name}`;
  await runForkedWorker({ store, sourceId: source.sourceId, log: log.child({ source: source.name }), signal });
});
