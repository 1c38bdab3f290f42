import * as z from "zod";
import { definitionSchema } from "../../domain/definition";
import { parseBody } from "./parse-body";
import { Servers, type Server } from "./servers";

export const requestSchema = z.strictObject({ url: definitionSchema.shape.upstream_url });

/** For a request about one connection string, which belongs to no source yet. */
export async function withUrl<Result>(body: unknown, work: (server: Server) => Promise<Result>): Promise<Result> {
  const { url } = parseBody(requestSchema, body);
  return Servers.using({ upstream_url: url }, async (servers) => work(await servers.open("upstream")), {
    label: "server",
  });
}
