import { SCHEMA_DIFFERENCES_MAX, type SchemaVerification } from "../../../domain/jobs/verify";
import { messageOf } from "../../../domain/problem";
import { compareSchemas } from "../../../schema/dump/schema-compare";
import { planSchema } from "../../../schema/dump/schema-plan";
import type { JobHost } from "../job-host";
import type { JobSession } from "../job-session";
import { readDestinationSchema, readFingerprint } from "../schema/read-schemas";
import { dumpGently } from "../schema/schema-keeper";

/** Plans a cutover's statements, and runs none. The upstream is dumped only if the store's dump is out of date. */
export async function verifySchema(
  host: JobHost,
  session: JobSession,
  signal: AbortSignal,
): Promise<SchemaVerification> {
  try {
    const stored = await host.ask((link) => link.readUpstreamSchema());
    const upstream =
      stored?.fingerprint === (await readFingerprint(session)) ? stored : await dumpGently(host, session, signal);
    const made = await host.ask((link) => link.readMadeMarks());
    const { differences } = await session.connections.writers.use(signal, async (destination) => {
      const present = await readDestinationSchema(destination, host.worker.assignment, upstream, signal);
      return planSchema(upstream, present, await compareSchemas(destination, upstream, present, false), made);
    });
    // Each table may be equal, and a query of their parent still not.
    for (const { code, message } of upstream.notCarried)
      if (code === "children_not_chosen") differences.push({ message, serious: true });
    differences.sort((a, b) => Number(b.serious) - Number(a.serious));
    return {
      equal: !differences.some(({ serious }) => serious),
      differences: differences.slice(0, SCHEMA_DIFFERENCES_MAX),
      ...(differences.length > SCHEMA_DIFFERENCES_MAX && {
        more_differences: differences.length - SCHEMA_DIFFERENCES_MAX,
      }),
      error: null,
    };
  } catch (error) {
    signal.throwIfAborted();
    const message = `The schemas were not compared: ${messageOf(error)}`;
    return {
      equal: null,
      differences: [],
      error: { code: "dump_failed", message, hint: "Remove the cause, and verify again." },
    };
  }
}
