import { Command } from "commander";
import manifest from "../../package.json";
import { isPostgresVariable } from "../cluster/programs";
import { addClientVerbs } from "./client/verbs";
import { runToExit } from "./lifetime";
import { addServerCommands } from "./server-commands";

const givenEnvironment = { ...process.env };
// Both the driver in this process and our children read the environment from here.
for (const name of Object.keys(process.env).filter(isPostgresVariable)) Reflect.deleteProperty(process.env, name);

const program = new Command("tidemark")
  .description(manifest.description)
  .version(manifest.version)
  .showHelpAfterError();

addServerCommands(program.commandsGroup("Running Tidemark:"));
addClientVerbs(program, givenEnvironment);

await runToExit(() => program.parseAsync());
