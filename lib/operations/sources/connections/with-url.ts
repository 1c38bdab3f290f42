import * as z from "zod";
import { definitionSchema } from "../../../domain/source/definition";
import { parseBody } from "../../parse-body";
import { RequestConnections, type Server } from "./request-connections";

export const requestSchema = z.strictObject({ url: definitionSchema.shape.upstream_url });

/** For a request about one connection string, which belongs to no source yet. */
export async function withUrl<Result>(body: unknown, work: (server: Server) => Promise<Result>): Promise<Result> {
  const { url } = parseBody(requestSchema, body);
  return RequestConnections.using({ upstream_url: url }, async (servers) => work(await servers.open("upstream")), {
    label: "server",
  });
}
