import { Command, Option } from "commander";
import manifest from "../../package.json";
import { isPostgresVariable } from "../cluster/programs";
import { defaultDataDirectory } from "./data-directory";
import { runDemo } from "./demo/run-demo";
import { runToExit, stopOnSignals } from "./lifetime";
import { createLog } from "./log";
import { addWebOptions, checkStoreUrl, parseDirectory, webSettings, type WebOptions } from "./options";
import { serve } from "./serve";

// Both the driver in this process and our children read the environment from here.
for (const name of Object.keys(process.env).filter(isPostgresVariable)) Reflect.deleteProperty(process.env, name);

const program = new Command("tidemark")
  .description(manifest.description)
  .version(manifest.version)
  .showHelpAfterError();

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

await runToExit(() => program.parseAsync());
