import type { Command } from "commander";
import type { DismissalView, LeftoverListView, LeftoverView } from "../../domain/views/leftover-view";
import { describeSighting } from "../../domain/views/leftover-wording";
import { segment } from "./api";
import { describeEndpoint } from "./source-lines";
import { indented, shortTime, toned, type Line } from "./text";
import { action, addVerb, type Client } from "./verb";

export function addLeftoverVerbs(program: Command): void {
  addVerb(program, "leftovers", "list what deletions and recoveries have left on servers", [
    "tidemark leftovers",
  ]).action(
    action(async ({ api, terminal }) => {
      const answer = await api.get<LeftoverListView>("/leftovers");
      terminal.result(
        answer,
        answer.leftovers.length > 0 ? answer.leftovers.flatMap(leftoverLines) : ["Nothing is left."],
      );
    }),
  );

  addVerb(program, "dismiss <id>", "take a leftover off the list, and leave it on its server", [
    "tidemark dismiss 3",
  ]).action(
    action(async ({ api, terminal }, id: string) => {
      const answer = await api.send<DismissalView>("DELETE", `/leftovers/${segment(id)}`);
      terminal.result(answer, [`Dismissed ${answer.dismissed}.`]);
    }),
  );
}

function leftoverLines(leftover: LeftoverView): Line[] {
  const { id, source, since, items, trace, sql } = leftover;
  const place = trace ? ` on ${describeEndpoint(trace.server)}` : "";
  return [
    [toned("bold", String(id)), `  Left by ${source}${place}, since ${shortTime(since)}:`],
    ...items.flatMap((item) => indented(item)),
    ...indented(describeSighting(leftover), "yellow"),
    ...(sql ? indented(sql, "cyan") : []),
  ];
}

/** Beside the status of one source, or of all. */
export async function noteLeftovers({ api, terminal }: Client, name: string | undefined): Promise<void> {
  const { leftovers } = await api.get<LeftoverListView>("/leftovers");
  if (leftovers.some(({ source }) => source === (name ?? source)))
    terminal.note([[toned("yellow", "Warning:"), " Something is left on a server. See tidemark leftovers."]]);
}
