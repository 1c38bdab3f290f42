/** Each receiver takes only what its service documents, and answers as that does. */
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import pino from "pino";
import { expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { updateAlertLimits } from "../../lib/operations/monitoring/alerts/alert-settings";
import { evaluateAlerts } from "../../lib/operations/monitoring/alerts/evaluate";
import { runAlerts } from "../../lib/operations/monitoring/alerts/run-alerts";
import { createWebhook, listWebhooks, testWebhook } from "../../lib/operations/monitoring/alerts/webhooks";
import { useRig } from "../support/rig";
import { until } from "../support/until";

const rig = useRig();
const KEY = "0123456789abcdef0123456789abcdef";

const event = { routing_key: z.literal(KEY), dedup_key: z.string().max(255) };
const textRun = z.object({ type: z.literal("TextRun"), text: z.string() });
const card = z.object({
  type: z.literal("AdaptiveCard"),
  version: z.string(),
  body: z.array(z.object({ type: z.literal("RichTextBlock"), inlines: z.array(textRun) })),
});

const RECEIVERS = {
  discord: {
    status: 200,
    body: z.strictObject({
      content: z.string().min(1).max(2000),
      allowed_mentions: z.strictObject({ parse: z.tuple([]) }),
      flags: z.literal(4),
    }),
  },
  teams: {
    status: 202,
    body: z
      .strictObject({
        type: z.literal("message"),
        attachments: z.tuple([
          z.object({ contentType: z.literal("application/vnd.microsoft.card.adaptive"), content: card }),
        ]),
      })
      .refine((body) => Buffer.byteLength(JSON.stringify(body)) < 28_000),
  },
  pagerduty: {
    status: 202,
    body: z.union([
      z.object({ ...event, event_action: z.literal("resolve") }),
      z.object({
        ...event,
        event_action: z.literal("trigger"),
        payload: z.object({
          summary: z.string().max(1024),
          source: z.string(),
          severity: z.enum(["critical", "error", "warning", "info"]),
        }),
      }),
    ]),
  },
};

async function receive(format: keyof typeof RECEIVERS) {
  const taken: any[] = [];
  const paths = new Set<string>();
  const server = createServer((request, response) => {
    void json(request).then((body) => {
      const isValid = RECEIVERS[format].body.safeParse(body).success;
      if (isValid) taken.push(body);
      paths.add(request.url!);
      response.writeHead(isValid ? RECEIVERS[format].status : 400).end(JSON.stringify(body));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/hook?thread_id=1`;
  await createWebhook(rig.engine.store, {
    name: format,
    format,
    url,
    ...(format === "pagerduty" && { routing_key: KEY }),
  });
  await testWebhook(rig.engine.store, format);
  return { taken, paths };
}

test("Discord, Teams and PagerDuty each take a test, an alert and its end", async () => {
  const { store, storeServer } = rig.engine;
  const names = ["@everyone [a](b)", "b", "c", "d", "e"].map((name) => `"${name}"`);
  const each = (sql: (name: string) => string) => names.map(sql).join(";");
  const pair = await (await rig.pair(each((name) => `CREATE TABLE ${name} (id int PRIMARY KEY)`))).create();
  await pair.wait();
  const [discord, teams, pagerduty] = [await receive("discord"), await receive("teams"), await receive("pagerduty")];
  await updateAlertLimits(store, { held_seconds: 0 });

  await pair.down
    .run(`CREATE FUNCTION refuse() RETURNS bool LANGUAGE plpgsql AS $$BEGIN RAISE '%', repeat('*😀', 500); END$$;
    ${each((name) => `ALTER TABLE ${name} ADD CONSTRAINT refuse CHECK (refuse())`)}`);
  await pair.up.run(each((name) => `INSERT INTO ${name} VALUES (1)`));
  await until("the tables are held", async () => (await pair.view()).exports.every(({ status }) => status === "held"));
  await until("it is announced", async () => (await evaluateAlerts(store)).length);
  const stored = await storeServer.query(
    "postgres",
    "SELECT w::text, m::text FROM tidemark_store.webhooks w, tidemark_store.alert_messages m",
  );
  expect(JSON.stringify(stored)).toContain("dedup_key");
  expect(JSON.stringify([stored, await listWebhooks(store)])).not.toContain(KEY);

  onTestFinished(runAlerts(store, pino({ enabled: false })));
  await until("the table with the odd name is announced", () =>
    discord.taken.some(({ content }) => content.includes(String.raw`@everyone \[a\](b)`)),
  );
  await pair.down.run(each((name) => `ALTER TABLE ${name} DROP CONSTRAINT refuse`));
  await until("PagerDuty's alert is resolved", () => pagerduty.taken.slice(2).at(-1)?.event_action === "resolve");
  await until("all is sent", async () => (await listWebhooks(store)).webhooks.every(({ queued }) => queued === 0));

  expect((await listWebhooks(store)).webhooks).toMatchObject(Array(3).fill({ abandoned: 0, last_error: null }));
  expect([...discord.paths, ...teams.paths]).toEqual(["/hook?thread_id=1&wait=true", "/hook?thread_id=1"]);
  expect(discord.taken.at(-1).content).toContain("RESOLVED");
  expect(JSON.stringify(teams.taken)).toMatch(/TEST.*FIRING.*@everyone \[a]\(b\).*RESOLVED/);
  const [test, testEnd, ...events] = pagerduty.taken;
  expect(testEnd).toMatchObject({ event_action: "resolve", dedup_key: test.dedup_key });
  expect(events[0].payload).toMatchObject({ source: pair.name, severity: "error", class: "table_held" });
  expect(new Set(events.map(({ dedup_key }) => dedup_key)).size).toBe(1);
  expect(events.filter(({ event_action }) => event_action === "resolve")).toHaveLength(1);
});

test.for([
  [{ format: "pagerduty" }, "routing_key"],
  [{ format: "pagerduty", routing_key: "hush" }, "32 characters"],
  [{ routing_key: KEY }, "pagerduty"],
  [{ format: "teams", url: undefined }, "url"],
] as const)("%j is refused", async ([body, cause]) => {
  const refusal = await createWebhook(rig.engine.store, { url: "http://127.0.0.1:1/", ...body }).catch(String);
  expect(refusal).toContain(cause);
  expect(refusal).not.toMatch(/hush|0123/);
});
