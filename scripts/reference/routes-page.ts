import * as z from "zod";
import { definitionSchema } from "../../lib/domain/source/definition";
import { API_PREFIX, listRoutes, type ListedRoute } from "../../lib/operations/openapi/routes";
import { code, codeList, table } from "./markdown";

/** The schemas, by their ids, whose fields another page explains. */
const EXPLAINED: Record<string, string> = {
  Source: "[a source](api.md#a-source)",
  Job: "[a job](api.md#jobs)",
  RefreshJob: "[a job](api.md#jobs)",
  VerifyJob: "[a job](verify.md)",
  CutoverJob: "[a job](cutover.md)",
};

export function routesPage(): string[] {
  const routes = listRoutes();
  return [
    "# Routes",
    `Paths are under ${code(API_PREFIX)} unless they say otherwise. [The API](api.md) explains how to call them, and \`GET /openapi.json\` gives the type of each field.`,
    ...[...new Set(routes.map(({ subject }) => subject))].flatMap((subject) => [
      `## ${subject}`,
      table(["Route", "Does", "Takes", "Answers with"], routes.filter((route) => route.subject === subject).map(row)),
    ]),
  ];
}

function row({ method, path, prefix, summary, body, query, answer, status }: ListedRoute): string[] {
  const route = code(`${method} ${path}`) + (prefix === undefined ? "" : `, under ${code(prefix || "/")}`);
  const takes = [body && fields(body, "input"), query && codeList(Object.keys(query.shape).map((name) => `?${name}`))];
  const answers = [status, typeof answer === "string" ? code(answer) : fields(answer, "output")];
  return [route, summary, takes.filter(Boolean).join(", "), answers.filter(Boolean).join(", ")];
}

function fields(schema: z.ZodType, io: "input" | "output"): string {
  if (schema instanceof z.ZodArray) return `an array, each ${fields(schema.element as z.ZodType, io)}`;
  // A copy has no id, and so is spelled out instead of referred to.
  const names = Object.keys(z.toJSONSchema(schema.clone(schema.def), { io }).properties ?? {});
  if (Object.keys(definitionSchema.shape).every((name) => names.includes(name))) return "[a definition](definition.md)";
  return EXPLAINED[schema.meta()?.id ?? ""] ?? codeList(names);
}
