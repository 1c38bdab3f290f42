import type { Logger } from "pino";
import type { AdminToken } from "./secrets";

/** Says where Tidemark is. The token is shown when it is new and to a person at a terminal, but not in every log. */
export function announce(url: string, token: AdminToken, log: Logger): void {
  const { isTTY } = process.stdout;
  const showsToken = token.isNew || (token.isInFile && isTTY);
  const advice = showsToken
    ? `Sign in: ${url}/sign-in#token=${encodeURIComponent(token.value)}`
    : `Sign in with the token in ${token.origin}`;
  // A link is for a person to copy, and no record for a log collector to index.
  if (showsToken || isTTY) process.stdout.write(`\nTidemark is running at ${url}\n${advice}\n\n`);
  // Scripts wait for this line, whatever the level.
  else log.child({ url }, { level: "info" }).info(`Tidemark is running at ${url} - ${advice}`);
}
