/** Every public route, with the schemas that its operation parses and answers with. A test holds it to `app/`. */
import type * as z from "zod";
import * as alerts from "../../domain/alerts";
import { dismissalViewSchema, leftoverListViewSchema } from "../../domain/views/leftover-view";
import * as views from "../../domain/views/view";
import {
  newTokenViewSchema,
  revocationViewSchema,
  tokenListViewSchema,
  tokenRequestSchema,
  viewerSchema,
} from "../../domain/access";
import { definitionSchema } from "../../domain/source/definition";
import { cutoverJobSchema, jobSchema, refreshJobSchema, verifyJobSchema } from "../../domain/views/job-view";
import { finishViewSchema, wayBackViewSchema } from "../../domain/views/move-view";
import { rulePreviewSchema } from "../../domain/views/rule-view";
import { schemaChangesViewSchema } from "../../domain/views/schema-change-view";
import { sequencesViewSchema } from "../../domain/views/sequence-view";
import { sourceChangesSchema, standingDefinitionSchema } from "../../domain/views/source-changes";
import { horizonHistoryViewSchema, horizonsViewSchema, recoveryViewSchema } from "../../domain/views/standby-view";
import { requestSchema as cutoverRequest } from "../jobs/cutover-request";
import { requestSchema as finishRequest } from "../jobs/finish-move";
import { requestSchema as refreshRequest } from "../jobs/refresh-tables";
import { requestSchema as verifyRequest } from "../jobs/verify-source";
import { requestSchema as historyQuery } from "../monitoring/get-history";
import { requestSchema as eventsQuery } from "../monitoring/list-events";
import { requestSchema as ruleRequest, sourceRequestSchema as sourceRuleRequest } from "../rules/preview-rule";
import { requestSchema as urlRequest } from "../sources/connections/with-url";
import { requestSchema as deletionQuery } from "../sources/delete-source";
import { matchQuerySchema, matchRequestSchema } from "../sources/match-source";
import { requestSchema as discardRequest } from "../sources/recovery/discard-saved-rows";
import { requestSchema as recoveryRequest } from "../sources/recovery/recover-source";
import { patchSchema } from "../sources/update-source";
import { requestSchema as waitRequest } from "../sources/wait-for-source";
import { requestSchema as addRequest } from "../tables/add-tables";
import { requestSchema as approvalRequest } from "../tables/approve-schema-change";
import { requestSchema as connectedRequest } from "../tables/connected-tables";
import { querySchema as sequencesQuery } from "../tables/list-sequences";
import { requestSchema as removalRequest } from "../tables/remove-tables";

export const API_PREFIX = "/api/v1";

interface Route {
  /** Names the method in a generated client. */
  id: string;
  summary: string;
  body?: z.ZodType;
  query?: z.ZodObject;
  /** A schema for JSON, or the media type of what has none. */
  answer: z.ZodType | string;
  status?: 201 | 202;
  /** What stands before the path, where that is not `API_PREFIX`. */
  prefix?: string;
  needsNoToken?: true;
}

const source = views.sourceViewSchema;

/** By subject, and then by method and path. */
const ROUTES: Record<string, Record<string, Route>> = {
  Sources: {
    "POST /connections/inspect": {
      id: "inspectConnection",
      summary: "Try a connection string",
      body: urlRequest,
      answer: views.connectionViewSchema,
    },
    "POST /preflight": {
      id: "preflight",
      summary: "Check a definition, and change nothing",
      body: definitionSchema,
      answer: views.preflightViewSchema,
    },
    "GET /sources": { id: "listSources", summary: "List the sources", answer: source.array() },
    "POST /sources": {
      id: "createSource",
      summary: "Create a source",
      body: definitionSchema,
      answer: source,
      status: 201,
    },
    "GET /sources/{name}": { id: "getSource", summary: "Read a source", answer: source },
    "PATCH /sources/{name}": {
      id: "updateSource",
      summary: "Change the fields that are given, and no others",
      body: patchSchema,
      answer: source,
    },
    "PUT /sources/{name}": {
      id: "matchSource",
      summary: "Make a source match a definition; connection strings that are left out stay",
      body: matchRequestSchema,
      query: matchQuerySchema,
      answer: sourceChangesSchema,
    },
    "DELETE /sources/{name}": {
      id: "deleteSource",
      summary: "Delete a source, its slots and its publications",
      query: deletionQuery,
      answer: views.deletionViewSchema,
    },
    "GET /sources/{name}/definition": {
      id: "getDefinition",
      summary: "Read the definition that gives the source's present tables",
      answer: standingDefinitionSchema,
    },
    "POST /sources/{name}/pause": { id: "pauseSource", summary: "Pause a source", answer: source },
    "POST /sources/{name}/resume": { id: "resumeSource", summary: "Resume a paused or failed source", answer: source },
    "POST /sources/{name}/wait": {
      id: "waitForSource",
      summary: "Wait until the upstream's present state is in the destination; 408 at the timeout",
      body: waitRequest,
      answer: views.waitViewSchema,
    },
    "GET /sources/{name}/history": {
      id: "getHistory",
      summary: "Read samples of offsets and counters",
      query: historyQuery,
      answer: views.historyViewSchema,
    },
    "GET /sources/{name}/events": {
      id: "listEvents",
      summary: "List events, newest first",
      query: eventsQuery,
      answer: views.eventListViewSchema,
    },
  },
  Tables: {
    "POST /connections/tables": {
      id: "listTables",
      summary: "List the tables behind a connection string",
      body: urlRequest,
      answer: views.tableListViewSchema,
    },
    "POST /connections/preview-rule": {
      id: "previewRule",
      summary: "Show a table's columns, and some rows as a rule would let them arrive",
      body: ruleRequest,
      answer: rulePreviewSchema,
    },
    "POST /sources/{name}/preview-rule": {
      id: "previewSourceRule",
      summary: "Preview a rule for a table of the source's upstream",
      body: sourceRuleRequest,
      answer: rulePreviewSchema,
    },
    "GET /sources/{name}/tables": {
      id: "listSourceTables",
      summary: "List the upstream's tables",
      answer: views.tableListViewSchema,
    },
    "POST /sources/{name}/tables/add": {
      id: "addTables",
      summary: "Add tables, without waiting for the copy",
      body: addRequest,
      answer: source,
    },
    "POST /sources/{name}/tables/remove": {
      id: "removeTables",
      summary: "Remove tables; their rows stay",
      body: removalRequest,
      answer: source,
    },
    "POST /sources/{name}/tables/connected": {
      id: "connectedTables",
      summary: "List the tables that foreign keys tie to these",
      body: connectedRequest,
      answer: views.connectedTablesViewSchema,
    },
    "GET /sources/{name}/schema-changes": {
      id: "listSchemaChanges",
      summary: "List the changes of schema that wait for approval",
      answer: schemaChangesViewSchema,
    },
    "POST /sources/{name}/schema-changes/approve": {
      id: "approveSchemaChange",
      summary: "Approve a change of schema",
      body: approvalRequest,
      answer: source,
    },
    "GET /sources/{name}/sequences": {
      id: "listSequences",
      summary: "List the followed sequences",
      query: sequencesQuery,
      answer: sequencesViewSchema,
    },
  },
  Jobs: {
    "POST /sources/{name}/refresh": {
      id: "refreshTables",
      summary: "Copy tables again, and write what differs",
      body: refreshRequest,
      answer: refreshJobSchema,
      status: 202,
    },
    "POST /sources/{name}/verify": {
      id: "verifySource",
      summary: "Compare both sides",
      body: verifyRequest,
      answer: verifyJobSchema,
      status: 202,
    },
    "POST /sources/{name}/cutover": {
      id: "cutOverSource",
      summary: "Cut over, or rehearse it",
      body: cutoverRequest,
      answer: cutoverJobSchema,
      status: 202,
    },
    "POST /sources/{name}/cutover/allow-writes": {
      id: "allowUpstreamWrites",
      summary: "Undo stop_writers",
      answer: views.migrationViewSchema,
    },
    "GET /sources/{name}/migration": {
      id: "getMigration",
      summary: "Read the last verifications and cutover",
      answer: views.migrationViewSchema,
    },
    "GET /sources/{name}/way-back": {
      id: "checkWayBack",
      summary: "Check whether a cutover can have a way back",
      answer: wayBackViewSchema,
    },
    "POST /sources/{name}/finish": {
      id: "finishMove",
      summary: "End a move, and remove all that Tidemark made for it",
      body: finishRequest,
      answer: finishViewSchema,
    },
    "GET /jobs/{id}": { id: "getJob", summary: "Read a job", answer: jobSchema },
    "POST /jobs/{id}/cancel": { id: "cancelJob", summary: "Cancel a job", answer: jobSchema },
  },
  Standbys: {
    "POST /sources/{name}/recover": {
      id: "recoverSource",
      summary: "Go on after a failover or a lost slot",
      body: recoveryRequest,
      answer: recoveryViewSchema,
    },
    "POST /sources/{name}/saved-rows/discard": {
      id: "discardSavedRows",
      summary: "Drop saved rows, or copies of replaced tables",
      body: discardRequest,
      answer: source,
    },
    "GET /sources/{name}/horizons": {
      id: "getHorizons",
      summary: "List what holds back vacuum and WAL",
      answer: horizonsViewSchema,
    },
    "GET /sources/{name}/horizons/history": {
      id: "getHorizonHistory",
      summary: "Read samples of the worst holders",
      query: historyQuery.pick({ seconds: true, until: true }),
      answer: horizonHistoryViewSchema,
    },
  },
  Leftovers: {
    "GET /leftovers": {
      id: "listLeftovers",
      summary: "List what deletions and recoveries have left on servers",
      answer: leftoverListViewSchema,
    },
    "DELETE /leftovers/{id}": {
      id: "dismissLeftover",
      summary: "Take one off the list, and leave it on its server",
      answer: dismissalViewSchema,
    },
  },
  Tokens: {
    "GET /me": { id: "getViewer", summary: "Read the name and role of the caller's token", answer: viewerSchema },
    "GET /tokens": { id: "listTokens", summary: "List the named tokens", answer: tokenListViewSchema },
    "POST /tokens": {
      id: "createToken",
      summary: "Create a token",
      body: tokenRequestSchema,
      answer: newTokenViewSchema,
      status: 201,
    },
    "DELETE /tokens/{name}": { id: "revokeToken", summary: "Revoke a token", answer: revocationViewSchema },
  },
  Monitoring: {
    "GET /alerts": { id: "listAlerts", summary: "List the alerts that are firing", answer: alerts.alertListViewSchema },
    "GET /alerts/limits": {
      id: "getAlertLimits",
      summary: "Read the limits of alerts",
      answer: alerts.alertLimitsSchema,
    },
    "PATCH /alerts/limits": {
      id: "updateAlertLimits",
      summary: "Change the limits of alerts",
      body: alerts.alertLimitsRequestSchema,
      answer: alerts.alertLimitsSchema,
    },
    "GET /webhooks": { id: "listWebhooks", summary: "List the webhooks", answer: alerts.webhookListViewSchema },
    "POST /webhooks": {
      id: "createWebhook",
      summary: "Create a webhook",
      body: alerts.webhookRequestSchema,
      answer: alerts.webhookViewSchema,
      status: 201,
    },
    "DELETE /webhooks/{name}": {
      id: "deleteWebhook",
      summary: "Delete a webhook",
      answer: alerts.webhookDeletionViewSchema,
    },
    "POST /webhooks/{name}/test": {
      id: "testWebhook",
      summary: "Send a test message",
      answer: alerts.webhookTestViewSchema,
    },
    "GET /metrics": {
      id: "getMetrics",
      summary: "Read the metrics, in Prometheus's format",
      answer: "text/plain",
      prefix: "",
    },
    "GET /health": {
      id: "checkHealth",
      summary: "200 while the store answers, and otherwise 503",
      answer: views.healthViewSchema,
      prefix: "/api",
      needsNoToken: true,
    },
    "GET /openapi.json": { id: "describeApi", summary: "Read this description", answer: "application/json" },
  },
};

export interface ListedRoute extends Route {
  subject: string;
  method: string;
  path: string;
}

export function listRoutes(): ListedRoute[] {
  return Object.entries(ROUTES).flatMap(([subject, routes]) =>
    Object.entries(routes).map(([key, route]) => {
      const [method = "", path = ""] = key.split(" ");
      return { ...route, subject, method, path };
    }),
  );
}

/** The routes at a request's path. */
export function routesAt(pathname: string): ListedRoute[] {
  const given = pathname.split("/");
  return listRoutes().filter(({ prefix = API_PREFIX, path }) => {
    const segments = (prefix + path).split("/");
    return segments.length === given.length && segments.every((each, at) => each.startsWith("{") || each === given[at]);
  });
}
