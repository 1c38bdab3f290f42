/**
 * The shell's script only passes the words on and shows the answer, so completion always fits the installed verbs.
 * It expands nothing in either direction: a table named `$(reboot)` is inserted as quoted text.
 */
import { Argument, type Command, type Option } from "commander";
import type { TokenListView } from "../../domain/access";
import type { WebhookListView } from "../../domain/alerts";
import type { RulePreview } from "../../domain/views/rule-view";
import type { SourceView, TableListView } from "../../domain/views/view";
import { Api, sourceRoute } from "./api";
import { EXIT, Failure } from "./failure";
import { joinBrokenWords, quote, unquote } from "./shell-words";
import { isPrintable } from "./text";
import { examplesHelp, exit } from "./verb";

const ANSWER_SECONDS_MAX = 5;

const SCRIPTS = {
  bash: `_tidemark() {
  local kind
  COMPREPLY=()
  { IFS= read -r kind; mapfile -t COMPREPLY; } < <(
    tidemark __complete -- bash "\${2-\${COMP_WORDS[COMP_CWORD]}}" "\${COMP_WORDS[@]:1:COMP_CWORD-1}" "\${COMP_WORDS[COMP_CWORD]}" 2>/dev/null
  )
  if [[ $kind == files ]]; then compopt -o default 2>/dev/null; fi
  return 0
}
complete -F _tidemark tidemark
`,
  zsh: `#compdef tidemark
_tidemark() {
  local -a answer
  answer=("\${(@f)$(tidemark __complete -- zsh '' "\${(@)words[2,CURRENT-1]}" "$QIPREFIX$PREFIX" 2>/dev/null)}")
  if [[ $answer[1] == files ]]; then
    _files
  else
    compset -P '--[a-z-]##='
    compadd -U -i "$IPREFIX" -- "\${(@)answer[2,-1]}"
  fi
}
if [[ $funcstack[1] == _tidemark ]]; then
  _tidemark "$@"
else
  (( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
  compdef _tidemark tidemark
fi
`,
};

/** Where the words before the cursor have led. */
interface Place {
  command: Command;
  operands: string[];
  url: string | undefined;
  /** The option whose value comes next. */
  option: Option | undefined;
}

export function addCompletion(program: Command): void {
  program
    .command("completion")
    .description("print the script that completes verbs, sources and tables in a shell")
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .addHelpText(
      "after",
      examplesHelp([
        "source <(tidemark completion bash)    # in ~/.bashrc",
        "source <(tidemark completion zsh)     # in ~/.zshrc",
      ]),
    )
    .action((shell: keyof typeof SCRIPTS) => {
      process.stdout.write(SCRIPTS[shell]);
      return exit(EXIT.ok);
    });

  program
    .command("__complete <shell> <replaced> [words...]", { hidden: true })
    .action(async (shell: string, replaced: string, words: string[]) => {
      // The words may hold a password.
      process.title = "tidemark completion";
      process.stdout.write(`${(await answer(program, shell, replaced, words)).join("\n")}\n`);
      return exit(EXIT.ok);
    });
}

/** `files` or `words`, and then the words. Zsh quotes them itself; bash puts them in the place of `replaced` as they are. */
async function answer(program: Command, shell: string, replaced: string, pieces: string[]): Promise<string[]> {
  const words = shell === "bash" ? joinBrokenWords(pieces) : [...pieces];
  const current = words.pop() ?? "";
  const [, flag, value = current] = /^(--[a-z-]+)=(.*)$/s.exec(current) ?? [];
  const place = placeAfter(program, [...words.map((word) => unquote(word).text), ...(flag ? [flag] : [])]);
  const candidates = await candidatesAt(place, unquote(value).text).catch((error: unknown) => {
    if (error instanceof Failure) return [];
    throw error;
  });
  if (candidates === "files") return ["files"];
  if (shell !== "bash") return ["words", ...matching(candidates, unquote(value).text)];

  // Bash gives the whole word, also what follows the cursor, but replaces only from the last break or open quote.
  const keptLength = replaced === "" ? value.length : Math.max(0, value.lastIndexOf(replaced));
  const kept = unquote(value.slice(0, keptLength));
  const matches = matching(candidates, unquote(value.slice(0, keptLength) + replaced).text);
  return [
    "words",
    ...matches
      .filter((word) => word.startsWith(kept.text))
      .map((word) => quote(word.slice(kept.text.length), kept.open)),
  ];
}

function placeAfter(program: Command, words: string[]): Place {
  const place: Place = { command: program, operands: [], url: undefined, option: undefined };
  const take = (option: Option, value: string): void => {
    if (option.long === "--url") place.url = value;
    if (!option.variadic) place.option = undefined;
  };
  for (const word of words) {
    const subcommand = place.command.commands.find((command) => command.name() === word);
    if (word.startsWith("-") && word !== "-") {
      const [flag, value] = word.split(/=(.*)/s);
      place.option = place.command.options.find(
        ({ long, short, required }) => required && [long, short].includes(flag),
      );
      if (place.option && value !== undefined) take(place.option, value);
    } else if (place.option) take(place.option, word);
    else if (subcommand) place.command = subcommand;
    else place.operands.push(word);
  }
  return place;
}

async function candidatesAt(place: Place, typed: string): Promise<string[] | "files"> {
  const { command, operands, option } = place;
  const help = command.createHelp();
  if (typed.startsWith("-")) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  if (option?.long === "--tables" && command.name() === "update") return namesOf("upstream-tables", place);
  if (option?.long === "--unexclude") return namesOf("patterns", place);
  if (option?.long === "--column") return columnWords(place);
  if (option) return option.argChoices ?? (/<(file|directory)>/.test(option.flags) ? "files" : []);
  if (command.commands.length > 0) return help.visibleCommands(command).map((each) => each.name());

  const last = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[operands.length] ?? (last?.variadic ? last : undefined);
  if (!argument) return [];
  if (argument.name() === "file") return "files";
  const given = new Set(
    operands.slice(command.registeredArguments.indexOf(argument)).flatMap((word) => [word, `public.${word}`]),
  );
  return (argument.argChoices ?? (await namesOf(argument.name(), place))).filter((name) => !given.has(name));
}

function apiAt({ url }: Place): Api {
  return new Api(url ?? process.env.TIDEMARK_URL ?? "", process.env.TIDEMARK_TOKEN);
}

/** `NAME=CHOICE` for each choice that can work. */
async function columnWords(place: Place): Promise<string[]> {
  const [source = "", table] = place.operands;
  const route = sourceRoute(source, "/preview-rule");
  const { columns } = await apiAt(place).send<RulePreview>(
    "POST",
    route,
    { rule: { table }, rows: 0 },
    ANSWER_SECONDS_MAX,
  );
  return columns.flatMap(({ name, choices }) =>
    choices.flatMap((choice) => (choice === "value" ? [] : `${name}=${choice}`)),
  );
}

async function namesOf(kind: string, place: Place): Promise<string[]> {
  const [source = ""] = place.operands;
  const get = <Answer>(route: string): Promise<Answer> => apiAt(place).get(route, ANSWER_SECONDS_MAX);
  switch (kind) {
    case "source":
    case "sources":
      return (await get<SourceView[]>("/sources")).map(({ name }) => name);
    case "tables":
      return (await get<SourceView>(sourceRoute(source))).exports.map(({ table }) => table);
    case "new-tables":
    case "upstream-table":
    case "upstream-tables":
      return (await get<TableListView>(sourceRoute(source, "/tables"))).tables
        .filter(({ chosen }) => !chosen || kind !== "new-tables")
        .map(({ table }) => table);
    case "patterns":
      return (await get<SourceView>(sourceRoute(source))).definition.exclude;
    case "token-name":
      return (await get<TokenListView>("/tokens")).tokens.map(({ name }) => name);
    case "webhook-name":
      return (await get<WebhookListView>("/webhooks")).webhooks.map(({ name }) => name);
    default:
      return [];
  }
}

/** As typed if any does. Else without `public.`, which may be left out; else without SQL's quotes, which the shell eats. */
function matching(candidates: string[], typed: string): string[] {
  const full = candidates.filter(isPrintable);
  const bare = full.filter((name) => name.startsWith("public.")).map((name) => name.slice("public.".length));
  const tiers = [
    full.filter((name) => name.startsWith(typed)),
    bare.filter((name) => name.startsWith(typed)),
    [...full, ...bare].filter((name) => name.replaceAll('"', "").startsWith(typed.replaceAll('"', ""))),
  ];
  return tiers.find((tier) => tier.length > 0) ?? [];
}
