import { Option, type Command } from "commander";
import { PASSWORD_DIRECTORY_VARIABLE } from "../postgres/password-file";
import { defaultDataDirectory } from "./data-directory";
import { addLauncherOptions, chooseLauncher, type LauncherOptions } from "./launcher-options";
import { stopOnSignals } from "./lifetime";
import {
  addWebOptions,
  checkStoreUrl,
  parseDirectory,
  parseHost,
  parsePort,
  webSettings,
  type WebOptions,
} from "./options";
import { adoptPasswordDirectory } from "./password-directory";
import type { WorkerCommandOptions } from "./worker-command";

function dataDirectoryOption(description: string): Option {
  return new Option("--data-dir <directory>", description)
    .env("TIDEMARK_DATA_DIR")
    .default(defaultDataDirectory())
    .argParser(parseDirectory);
}

function storeUrlOption(description: string): Option {
  return new Option("--store-url <url>", description).env("TIDEMARK_STORE_URL");
}

function passwordDirectoryOption(): Option {
  return new Option("--password-dir <directory>", "the folder whose files a connection may name as password_file")
    .env(PASSWORD_DIRECTORY_VARIABLE)
    .argParser(parseDirectory);
}

/** The commands that run Tidemark itself. Each loads its code only when it is chosen, so that the others start fast. */
export function addServerCommands(program: Command): void {
  const serveCommand = addWebOptions(
    program.command("serve").description("run the web server and a worker for each source"),
  )
    .addOption(dataDirectoryOption("where the store and the secrets are kept"))
    .addOption(storeUrlOption("a database to use in place of the private store"))
    .addOption(passwordDirectoryOption());
  addLauncherOptions(serveCommand).action(
    async (options: WebOptions & LauncherOptions & { dataDir: string; storeUrl?: string; passwordDir?: string }) => {
      // Takes the place of the arguments, where --store-url may hold a password, in the process list.
      process.title = "tidemark serve";
      const [stop, storeUrl] = [stopOnSignals(), checkStoreUrl(options.storeUrl)];
      await adoptPasswordDirectory(options);
      const [{ serve }, { createLog }] = await Promise.all([import("./serve"), import("./log")]);
      await serve({
        web: webSettings(options),
        dataDirectory: options.dataDir,
        storeUrl,
        launcher: await chooseLauncher(options, storeUrl),
        log: createLog("tidemark"),
        stop,
      });
    },
  );

  addWebOptions(
    program.command("demo").description("run Tidemark on throw-away databases with a small shop in them"),
  ).action(async (options: WebOptions) => {
    process.title = "tidemark demo";
    const stop = stopOnSignals();
    const [{ runDemo }, { createLog }] = await Promise.all([import("./demo/run-demo"), import("./log")]);
    await runDemo({ web: webSettings(options), log: createLog("tidemark"), stop });
  });

  program
    .command("worker")
    .description("run one source's worker, or wait as its spare, under a process manager of your own")
    .addOption(new Option("--source <name>", "the source to run").env("TIDEMARK_SOURCE").makeOptionMandatory())
    .addOption(storeUrlOption("the store that the web server uses"))
    .addOption(dataDirectoryOption("where to find the secret key, if TIDEMARK_SECRET_KEY is not set"))
    .addOption(passwordDirectoryOption())
    .addOption(
      new Option("--probe-port <number>", "answer GET /live and /ready on this port")
        .env("TIDEMARK_PROBE_PORT")
        .argParser(parsePort),
    )
    .addOption(
      new Option("--probe-host <address>", "address to answer probes on")
        .env("TIDEMARK_PROBE_HOST")
        .default("127.0.0.1")
        .argParser(parseHost),
    )
    .action(async (options: WorkerCommandOptions) => {
      process.title = `tidemark worker ${options.source}`;
      const { signal } = stopOnSignals();
      await adoptPasswordDirectory(options);
      await (await import("./worker-command")).runWorkerCommand(options, signal);
    });
}
