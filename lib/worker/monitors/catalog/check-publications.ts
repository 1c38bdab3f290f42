import { publicationDropped } from "../../../upstream/stream/logical-stream";

export function checkPublications(
  names: readonly string[],
  recorded: readonly number[],
  found: readonly (number | null)[],
): void {
  for (const [place, name] of names.entries())
    if (found[place] !== recorded[place])
      throw publicationDropped(`${name} ${found[place] === null ? "does not exist" : "was made again"}`);
}
