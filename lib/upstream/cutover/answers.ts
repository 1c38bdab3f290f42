/** Tells an upstream that is lost from one that is only said to be. */
import type { Definition } from "../../domain/source/definition";
import { Connection } from "../../postgres/connection";
import { lacksPassword } from "../../postgres/dial";
import { sqlStateOf } from "../../postgres/sqlstate";

/** A wrong password, a missing right, too many connections: Tidemark is turned away, but others may be writing. */
const TURNED_AWAY = /^(28|42501|53300)/;

function answers(url: string, signal?: AbortSignal): Promise<boolean> {
  return Connection.using(url, { applicationName: "tidemark", signal }, () => Promise.resolve(true)).catch(
    (error: unknown) => {
      signal?.throwIfAborted();
      return TURNED_AWAY.test(sqlStateOf(error) ?? "") || lacksPassword(error);
    },
  );
}

/** The primary comes first, since that is where writes go on. */
export async function findAnsweringServer(
  { upstream_url, primary_url }: Pick<Definition, "upstream_url" | "primary_url">,
  signal?: AbortSignal,
): Promise<"upstream" | "primary" | null> {
  const [upstream, primary] = await Promise.all([
    answers(upstream_url, signal),
    primary_url !== null && answers(primary_url, signal),
  ]);
  return primary ? "primary" : upstream ? "upstream" : null;
}
