import { findBinaries } from "../../cluster/binaries";
import { makeScratchDirectory, removeDirectory } from "../../cluster/scratch-directory";
import { DEMO_SOURCES } from "../../domain/demo";
import { createSource } from "../../operations/sources/create-source";
import { SINCE } from "../../postgres/features";
import { withCleanups } from "../cleanups";
import { checkAddress } from "../listen";
import { serve, type ServeOptions } from "../serve";
import { startDemoServers } from "./servers";
import { keepShopping } from "./shop";

/** Serves Tidemark with two sources running between throw-away databases, and removes all of it at the end. */
export async function runDemo({ web, log, stop }: Pick<ServeOptions, "web" | "log" | "stop">): Promise<void> {
  await withCleanups(stop.signal, async (defer) => {
    await checkAddress(web);
    const binaries = await findBinaries({ majorMin: SINCE.standbyDecoding }, log.info.bind(log));
    const directory = await makeScratchDirectory("tidemark-demo-");
    defer(() => removeDirectory(directory));
    log.info(`Starting an upstream, a standby and a destination with PostgreSQL ${binaries.major} in ${directory}`);
    const databases = await startDemoServers(binaries, directory, defer);

    const shopping = Promise.all(
      [[databases.upstream, databases.destination], [databases.standby]].map((urls) =>
        keepShopping(urls, stop.signal, log),
      ),
    );
    defer(async () => {
      stop.abort();
      await shopping;
    });

    await serve({
      web,
      log,
      stop,
      dataDirectory: directory,
      webEnvironment: { TIDEMARK_DEMO: JSON.stringify(databases) },
      prepare: async (store) => {
        await createSource(store, {
          name: DEMO_SOURCES.primary,
          upstream_url: databases.upstream,
          destination_url: databases.destination,
          // The shop writes to whichever of the two lets it.
          destination_writes: "refused",
        });
        await createSource(store, {
          name: DEMO_SOURCES.standby,
          upstream_url: databases.standby,
          primary_url: databases.upstream,
          destination_url: databases.standbyDestination,
          tables: ["public.carts", "public.products"],
        });
      },
    });
  });
}
