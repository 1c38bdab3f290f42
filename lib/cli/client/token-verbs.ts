import { Option, type Command } from "commander";
import type { NewTokenView, RevocationView, TokenListView } from "../../domain/access";
import { segment } from "./api";
import { columns, shortTime } from "./text";
import { action, addVerb, examplesHelp } from "./verb";

export function addTokenVerbs(program: Command): void {
  const token = program
    .command("token")
    .description("create, list and revoke named tokens")
    .addHelpText("after", examplesHelp(["tidemark token create grafana", "tidemark token revoke grafana"]));

  addVerb(token, "create <name>", "create a token, and print it this once", [
    "tidemark token create deploys --role admin > token.txt",
  ])
    .addOption(new Option("--role <role>", "what it may do").choices(["read_only", "admin"]).default("read_only"))
    .action(
      action(async ({ api, terminal }, name: string, { role }: { role: string }) => {
        const created = await api.send<NewTokenView>("POST", "/tokens", { name, role });
        terminal.result(created, [created.token]);
      }),
    );

  addVerb(token, "list", "list the named tokens", ["tidemark token list"]).action(
    action(async ({ api, terminal }) => {
      const answer = await api.get<TokenListView>("/tokens");
      const rows = answer.tokens.map(({ name, role, created_at, last_used_at }) => [
        name,
        role,
        shortTime(created_at),
        last_used_at ? shortTime(last_used_at) : "never",
      ]);
      terminal.result(
        answer,
        rows.length > 0 ? columns(["TOKEN", "ROLE", "CREATED", "LAST USED"], rows) : ["There are no named tokens."],
      );
    }),
  );

  addVerb(token, "revoke <token-name>", "revoke a token, and end its sessions", [
    "tidemark token revoke deploys",
  ]).action(
    action(async ({ api, terminal }, name: string) => {
      const answer = await api.send<RevocationView>("DELETE", `/tokens/${segment(name)}`);
      terminal.result(answer, [`Revoked ${answer.revoked}.`]);
    }),
  );
}
