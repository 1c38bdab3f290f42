import type { Command } from "commander";
import { addCompletion } from "./completion";
import { EXIT_CODES_HELP } from "./failure";
import { addFileVerbs } from "./file-verbs";
import { addJobVerbs } from "./job-verbs";
import { addLeftoverVerbs } from "./leftover-verbs";
import { addMoveVerbs } from "./move-verbs";
import { addRecoveryVerbs } from "./recovery-verbs";
import { addRuleVerbs } from "./rule-verbs";
import { addSourceVerbs } from "./source-verbs";
import { addTableVerbs } from "./table-verbs";
import { addTokenVerbs } from "./token-verbs";
import type { Environment } from "./variables";
import { examplesHelp, reportUsageErrors } from "./verb";
import { addWebhookVerbs } from "./webhook-verbs";

const ENVIRONMENT_HELP = `
Environment:
  TIDEMARK_URL    where Tidemark is
  TIDEMARK_TOKEN  the token to use there`;

/** The verbs that work through the API of a running Tidemark. `environment` fills in a file's variables. */
export function addClientVerbs(program: Command, environment: Environment): void {
  reportUsageErrors(program);
  program.showHelpAfterError("Add --help for the usage and examples.");
  program.configureHelp({ subcommandTerm: (command) => command.name() });
  addSourceVerbs(program.commandsGroup("Sources:"));
  addRecoveryVerbs(program);
  addLeftoverVerbs(program);
  addTableVerbs(program.commandsGroup("Tables:"));
  addRuleVerbs(program.commandsGroup("A reporting copy:"));
  addJobVerbs(program.commandsGroup("Jobs:"));
  addMoveVerbs(program.commandsGroup("Moving a database:"));
  addFileVerbs(program.commandsGroup("Sources as a file:"), environment);
  addTokenVerbs(program.commandsGroup("Other:"));
  addWebhookVerbs(program);
  addCompletion(program.helpCommand(true));
  const examples = examplesHelp([
    "tidemark create shop --upstream env:SHOP_URL --destination env:COPY_URL",
    "tidemark status shop",
    "tidemark refresh shop orders --wait",
  ]);
  program.addHelpText("after", [examples, ENVIRONMENT_HELP, EXIT_CODES_HELP].join("\n"));
}
