import { json } from "@/app/_server/api-route";
import { checkHealth } from "@/lib/operations/monitoring/check-health";
import { runtimeStore } from "@/lib/operations/runtime";

export async function GET(): Promise<Response> {
  const health = await checkHealth(runtimeStore());
  return json(health, health.status === "ok" ? 200 : 503);
}

export * from "@/app/_server/other-methods";
