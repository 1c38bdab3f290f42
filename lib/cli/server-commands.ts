import { Option, type Command } from "commander";
import { defaultDataDirectory } from "./data-directory";
import { runDemo } from "./demo/run-demo";
import { stopOnSignals } from "./lifetime";
import { createLog } from "./log";
import { addWebOptions, checkStoreUrl, parseDirectory, webSettings, type WebOptions } from "./options";
import { serve } from "./serve";

/** The commands that run Tidemark itself. */
export function addServerCommands(program: Command): void {
  addWebOptions(program.command("serve").description("run the web server and a worker for each source"))
    .addOption(
      new Option("--data-dir <directory>", "where the store and the secrets are kept")
        .env("TIDEMARK_DATA_DIR")
        .default(defaultDataDirectory())
        .argParser(parseDirectory),
    )
    .addOption(
      new Option("--store-url <url>", "a database to use in place of the private store").env("TIDEMARK_STORE_URL"),
    )
    .action(async (options: WebOptions & { dataDir: string; storeUrl?: string }) => {
      // Takes the place of the arguments, where --store-url may hold a password, in the process list.
      process.title = "tidemark serve";
      await serve({
        web: webSettings(options),
        dataDirectory: options.dataDir,
        storeUrl: checkStoreUrl(options.storeUrl),
        log: createLog("tidemark"),
        stop: stopOnSignals(),
      });
    });

  addWebOptions(
    program.command("demo").description("run Tidemark on throw-away databases with a small shop in them"),
  ).action(async (options: WebOptions) => {
    process.title = "tidemark demo";
    await runDemo({ web: webSettings(options), log: createLog("tidemark"), stop: stopOnSignals() });
  });
}
