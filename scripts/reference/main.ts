/** Writes the pages of the manual that come from the code. */
import { writeFile } from "node:fs/promises";
import { generatePages } from "./pages";

for (const { file, text } of await generatePages()) await writeFile(file, text);
