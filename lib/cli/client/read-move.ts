import type { MigrationView } from "../../domain/views/view";
import { sourceRoute, type Api } from "./api";
import { Failure } from "./failure";
import { hasBegun, moveLines } from "./move-lines";
import type { Client } from "./verb";

export function readMigration(api: Api, name: string): Promise<MigrationView> {
  return api.get(sourceRoute(name, "/migration"));
}

/** Adds the story to a verb's result, whose exit code must not depend on whether it can be read. */
export async function printMove({ api, terminal }: Client, name: string): Promise<void> {
  if (terminal.json) return;
  try {
    const { move } = await readMigration(api, name);
    if (hasBegun(move)) terminal.print(["", ...moveLines(move)]);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
  }
}
