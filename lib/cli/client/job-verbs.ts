import { Option, type Command } from "commander";
import type { Job } from "../../domain/views/job-view";
import type { SourceView } from "../../domain/views/view";
import { segment, sourceRoute, type Api } from "./api";
import type { ExitCode } from "./failure";
import { followJob, reportJob } from "./follow";
import { jobLines } from "./job-lines";
import { printMove, readMigration } from "./read-move";
import type { WaitOptions } from "./source-verbs";
import { columns, shortTime } from "./text";
import { action, addVerb, timeoutOption, type Client } from "./verb";

export function addJobVerbs(program: Command): void {
  addVerb(program, "refresh <source> <tables...>", "copy tables again, and write only what differs", [
    "tidemark refresh shop orders order_lines --wait",
    "tidemark refresh shop orders --preview",
  ])
    .addOption(new Option("--preview", "count the rows that differ, and write nothing").implies({ wait: true }))
    .option("--keep-rows", "spare the rows that a table was told to keep, which are otherwise deleted")
    .option("--wait", "wait for the job's result")
    .addOption(timeoutOption().implies({ wait: true }))
    .action(
      action(
        (client, name: string, tables: string[], options: WaitOptions & { preview?: boolean; keepRows?: boolean }) =>
          runJob(
            client,
            sourceRoute(name, "/refresh"),
            { tables, preview: options.preview, keep_rows: options.keepRows },
            options,
          ),
      ),
    );

  const verify = addVerb(
    program,
    "verify <source> [tables...]",
    "compare both sides; exits with 7 unless they are equal",
    ["tidemark verify shop", "tidemark verify shop orders --json | jq .result"],
  );
  waitsByDefault(verify).action(
    action((client, name: string, tables: string[], options: WaitOptions) =>
      runJob(client, sourceRoute(name, "/verify"), tables.length > 0 ? { tables } : {}, options),
    ),
  );

  addVerb(program, "jobs <source>", "list the recent refreshes, and the last verification and cutover", [
    "tidemark jobs shop",
  ]).action(action(listJobs));

  addVerb(program, "job <id>", "show a job", ["tidemark job ID --wait"])
    .option("--wait", "wait for its result")
    .addOption(timeoutOption().implies({ wait: true }))
    .action(
      action(async (client, id: string, options: WaitOptions) =>
        finish(client, await client.api.get(`/jobs/${segment(id)}`), options),
      ),
    );

  addVerb(program, "cancel <id>", "cancel a job", ["tidemark cancel ID"]).action(
    action(async ({ api, terminal }, id: string) => {
      const job = await api.send<Job>("POST", `/jobs/${segment(id)}/cancel`);
      terminal.result(job, [`Asked to cancel the ${job.kind} job ${job.id} of ${job.source}.`]);
    }),
  );
}

export function waitsByDefault(command: Command): Command {
  return command
    .option("--wait", "wait for the job's result", true)
    .option("--no-wait", "only start the job")
    .addOption(timeoutOption());
}

export async function runJob(client: Client, route: string, body: object, options: WaitOptions): Promise<ExitCode> {
  const job = await client.api.send<Job>("POST", route, body);
  // A log then has the id, should this command be cut short.
  if (options.wait && !client.terminal.isLive && !client.terminal.json) client.terminal.note(jobLines(job));
  return finish(client, job, options);
}

async function finish(client: Client, job: Job, { wait, timeout }: WaitOptions): Promise<ExitCode> {
  return wait ? followJob(client, job, timeout) : reportJob(client, job);
}

async function listJobs(client: Client, name: string): Promise<void> {
  const { api, terminal } = client;
  const jobs = await readJobs(api, name);
  const rows = jobs.map(({ id, kind, status, phase, error, created_at }) => [
    id,
    kind,
    status,
    shortTime(created_at),
    phase ?? error?.code ?? "",
  ]);
  terminal.result(
    jobs,
    jobs.length > 0 ? columns(["JOB", "KIND", "STATUS", "STARTED", "DETAIL"], rows) : ["There are no jobs."],
  );
  await printMove(client, name);
}

async function readJobs(api: Api, name: string): Promise<Job[]> {
  const [{ jobs }, { verify, cutover }] = await Promise.all([
    api.get<SourceView>(sourceRoute(name)),
    readMigration(api, name),
  ]);
  return [...jobs, verify, cutover]
    .filter((job) => job !== null)
    .sort((a, b) => b.created_at.localeCompare(a.created_at));
}
