import path from "node:path";
import { format } from "prettier";
import { commandsPage } from "./commands-page";
import { errorsPage } from "./errors-page";
import { routesPage } from "./routes-page";

export interface GeneratedPage {
  file: string;
  text: string;
}

const FOLDER = path.join(import.meta.dirname, "../../docs/reference");
const NOTICE = "<!-- Generated from the code by `npx tsx scripts/reference/main.ts`. Do not edit. -->";
const PAGES = { "commands.md": commandsPage, "errors.md": errorsPage, "routes.md": routesPage };

export function generatePages(): Promise<GeneratedPage[]> {
  return Promise.all(
    Object.entries(PAGES).map(async ([name, blocks]) => ({
      file: path.join(FOLDER, name),
      text: await format([NOTICE, ...blocks()].join("\n\n"), { parser: "markdown" }),
    })),
  );
}
