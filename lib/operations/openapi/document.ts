/** OpenAPI 3.1, whose schemas are plain JSON Schema, which Zod writes. */
import * as z from "zod";
import manifest from "../../../package.json";
import { problemSchema } from "../../domain/problem-schema";
import { API_PREFIX, listRoutes, type ListedRoute } from "./routes";

type JsonSchema = z.core.JSONSchema.JSONSchema;

const refusalSchema = z.object({ error: problemSchema }).meta({ id: "Refusal" });

export function describeApi(): object {
  const schemas: Record<string, JsonSchema> = {};
  const routes = listRoutes();
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes) (paths[route.path] ??= {})[route.method.toLowerCase()] = operationOf(route, schemas);
  const refusal = {
    description: "A refusal, which has changed nothing, or a failure. `code` is stable.",
    content: { "application/json": { schema: convert(refusalSchema, "output", schemas) } },
  };
  return {
    openapi: "3.1.0",
    info: { title: "Tidemark", version: manifest.version, description: manifest.description },
    servers: [{ url: API_PREFIX }],
    security: [{ token: [] }],
    tags: [...new Set(routes.map(({ subject }) => subject))].map((name) => ({ name })),
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      responses: { Refusal: refusal },
      schemas,
    },
  };
}

function operationOf(route: ListedRoute, named: Record<string, JsonSchema>): object {
  const { id, subject, summary, method, path, body, query, answer, status = 200, prefix, needsNoToken } = route;
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
    name,
    in: "path",
    required: true,
    schema: { type: "string" },
  }));
  // What a query's text is parsed into says more than that it is text.
  const inQuery = Object.entries(query ? (convert(query, "output", named).properties ?? {}) : {}).map(
    ([name, schema]) => ({ name, in: "query", schema }),
  );
  const content =
    typeof answer === "string"
      ? { [answer]: {} }
      : { "application/json": { schema: convert(answer, "output", named) } };
  const refusal = { $ref: "#/components/responses/Refusal" };
  return {
    operationId: id,
    tags: [subject],
    summary,
    servers: prefix === undefined ? undefined : [{ url: prefix || "/" }],
    security: needsNoToken && [],
    parameters: [...inPath, ...inQuery],
    requestBody: body && {
      required: !body.safeParse({}).success,
      content: { "application/json": { schema: convert(body, "input", named, method === "PATCH") } },
    },
    responses: {
      [status]: { description: "Done.", content },
      ...(!needsNoToken && { "4XX": refusal, "5XX": refusal }),
    },
  };
}

/** A schema that has an id goes into `named`, and is referred to. */
function convert(
  schema: z.ZodType,
  io: "input" | "output",
  named: Record<string, JsonSchema>,
  dropsDefaults = false,
): JsonSchema {
  // Zod spells the outermost schema out even if it has an id.
  const wrapped = z.toJSONSchema(z.object({ schema }), {
    io,
    override({ jsonSchema }) {
      // Later versions add fields to answers, and a generated client must not refuse those.
      if (io === "output" && jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
      // Without JavaScript's u flag, which many tools lack, such a pattern refuses every value.
      if (jsonSchema.pattern?.includes("\\p{")) delete jsonSchema.pattern;
      // A generated client would send them, and so reset what a PATCH meant to leave alone.
      if (dropsDefaults) delete jsonSchema.default;
    },
  });
  const { properties, $defs } = JSON.parse(
    JSON.stringify(wrapped).replaceAll('"#/$defs/', '"#/components/schemas/'),
  ) as JsonSchema;
  Object.assign(named, $defs);
  return properties?.schema as JsonSchema;
}
