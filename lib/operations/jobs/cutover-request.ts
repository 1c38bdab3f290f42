import * as z from "zod";
import type { CutoverRequest } from "../../domain/jobs/cutover";
import { ProblemError, Refusal } from "../../domain/problem";
import { connectionSchema } from "../../domain/source/connection-fields";
import { describeHost, parseConnectionString } from "../../postgres/connection-string";

const CODE_CHARS_MAX = 100;
const ACCEPTED_MAX = 100;
const POOLERS_MAX = 64;
const PAUSE_SECONDS_MAX = 24 * 3600;
/** Well below PgBouncer's own `query_wait_timeout` of 120 s, after which its waiting clients fail. */
const POOLED_PAUSE_SECONDS = 30;

const pgbouncerSchema = z.strictObject({
  urls: z.array(connectionSchema).min(1).max(POOLERS_MAX).describe("The admin console of each."),
  database: z.string().min(1).max(63).describe("Its name in PgBouncer's file."),
});

export const requestSchema = z
  .strictObject({
    rehearse: z.boolean().default(false),
    stop_writers: z.boolean().optional().describe("By default only with `reverse` or `pgbouncer`."),
    upstream_lost: z.boolean().default(false),
    accept: z
      .array(z.string().trim().toLowerCase().min(1).max(CODE_CHARS_MAX))
      .max(ACCEPTED_MAX)
      .default([])
      .describe("Codes of `not_carried` that are not to block."),
    reverse: z.boolean().default(false).describe("Also makes a source from the destination back to the upstream."),
    pgbouncer: pgbouncerSchema.nullable().default(null),
    pause_seconds_max: z
      .number()
      .positive()
      .max(PAUSE_SECONDS_MAX)
      .nullable()
      .optional()
      .describe("Gives up a longer pause. By default 30 with `pgbouncer`, and otherwise none."),
  })
  .refine(
    ({ stop_writers, upstream_lost, pgbouncer }) => !(upstream_lost && (stop_writers === true || pgbouncer)),
    "The writers of a lost upstream cannot be stopped",
  )
  .refine(({ reverse, upstream_lost }) => !(reverse && upstream_lost), "There is no way back to a lost upstream")
  .refine(
    ({ stop_writers, pgbouncer }) => !(pgbouncer && stop_writers === false),
    "A cutover with pgbouncer stops the upstream's other writers too",
  );

/** Without secrets. */
export function describePoolers(urls: readonly string[]): string[] {
  const names = urls.map((url) => {
    try {
      return parseConnectionString(url).hosts.map(describeHost);
    } catch (error) {
      throw error instanceof ProblemError ? new Refusal(422, error.problem, { cause: error }) : error;
    }
  });
  if (new Set(names.flat()).size !== urls.length || names.flat().length !== urls.length)
    throw new Refusal(422, {
      code: "invalid_request",
      message: "pgbouncer.urls: Each address must lead to one PgBouncer, and no two to the same.",
      hint: "Give each PgBouncer's own host and port.",
    });
  return names.flat();
}

/** As the job stores and shows it. */
export function withDefaults({
  pgbouncer,
  stop_writers,
  pause_seconds_max,
  ...given
}: z.output<typeof requestSchema>): CutoverRequest {
  const pauseSecondsMax = pgbouncer ? POOLED_PAUSE_SECONDS : null;
  return {
    ...given,
    stop_writers: stop_writers ?? (given.reverse || pgbouncer !== null),
    pgbouncer: pgbouncer && { urls: describePoolers(pgbouncer.urls), database: pgbouncer.database },
    pause_seconds_max: pause_seconds_max === undefined ? pauseSecondsMax : pause_seconds_max,
  };
}
