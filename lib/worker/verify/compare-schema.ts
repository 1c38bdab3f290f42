import { messageOf } from "../../domain/problem";
import { SCHEMA_DIFFERENCES_MAX, type SchemaVerification } from "../../domain/verify";
import { readDestinationSchema, readFingerprint } from "../cutover/schema/read-schemas";
import { compareSchemas } from "../cutover/schema/schema-compare";
import { dumpGently } from "../cutover/schema/schema-keeper";
import { planSchema } from "../cutover/schema/schema-plan";
import type { JobHost } from "../job-host";
import type { Session } from "../session";

/** Plans a cutover's statements, and runs none. The upstream is dumped only if the store's dump is out of date. */
export async function verifySchema(host: JobHost, session: Session, signal: AbortSignal): Promise<SchemaVerification> {
  try {
    const stored = await host.ask((link) => link.readUpstreamSchema());
    const upstream =
      stored?.fingerprint === (await readFingerprint(session)) ? stored : await dumpGently(host, session, signal);
    const { installed } = await host.ask((link) => link.readCutoverState());
    const { differences } = await session.servers.writers.use(signal, async (destination) => {
      const present = await readDestinationSchema(destination, host.worker.assignment, signal);
      return planSchema(upstream, present, await compareSchemas(destination, upstream, present, false), installed);
    });
    // Each table may be equal, and a query of their parent still not.
    for (const { code, message } of upstream.notCarried)
      if (code === "children_not_chosen") differences.push({ message, serious: true });
    differences.sort((a, b) => Number(b.serious) - Number(a.serious));
    return {
      equal: !differences.some(({ serious }) => serious),
      differences: differences.slice(0, SCHEMA_DIFFERENCES_MAX),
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
