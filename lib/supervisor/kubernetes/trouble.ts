import type { V1ContainerStateTerminated, V1Deployment, V1Pod } from "@kubernetes/client-node";
import type { Problem } from "../../domain/problem";
import type { WantedWorker, WorkerState } from "../../store/workers/supervision";

const ORDINARY_WAITS = ["ContainerCreating", "PodInitializing"];
const POD_TROUBLE = "worker_pod_trouble";
const LAUNCHER_FAILED = "launcher_failed";
const LAST_WORDS_LENGTH_MAX = 500;

export function launcherFailed(cause: string): Problem {
  return {
    code: LAUNCHER_FAILED,
    message: `The worker's Deployment cannot be kept: ${cause}`,
    hint: "Check that the Kubernetes API can be reached, and that Tidemark has the role in deploy/kubernetes/rbac.yaml. It tries again by itself.",
  };
}

/** Evicted pods stay listed long after they have been replaced. */
export function isLive({ status }: V1Pod): boolean {
  return status?.phase !== "Failed" && status?.phase !== "Succeeded";
}

function explained({ reason, message }: { reason?: string; message?: string }): string {
  return [reason, message?.trim().slice(-LAST_WORDS_LENGTH_MAX)].filter(Boolean).join(": ");
}

function ending(end: V1ContainerStateTerminated): string {
  return `ended with code ${end.exitCode} (${explained(end)})`;
}

function troubleOf({ status }: V1Pod): string | null {
  const unplaced = status?.conditions?.find((each) => each.type === "PodScheduled" && each.status === "False");
  if (unplaced) return `has no node (${explained(unplaced)})`;
  const { state, lastState } = status?.containerStatuses?.find(({ name }) => name === "worker") ?? {};
  if (state?.terminated) return ending(state.terminated);
  if (!state?.waiting || ORDINARY_WAITS.includes(state.waiting.reason ?? "")) return null;
  return state.waiting.reason === "CrashLoopBackOff" && lastState?.terminated
    ? `is in CrashLoopBackOff, and last ${ending(lastState.terminated)}`
    : `cannot start (${explained(state.waiting)})`;
}

/** Why a Deployment has no working pod, as far as Kubernetes says. */
export function podProblem(deployment: V1Deployment, pods: V1Pod[]): Problem | null {
  const { name = "", namespace = "" } = deployment.metadata ?? {};
  const problem = (message: string, object: string): Problem => ({
    code: POD_TROUBLE,
    message,
    hint: `Kubernetes tries again by itself. For more, run: kubectl --namespace ${namespace} describe ${object}`,
  });
  for (const pod of pods.filter((each) => isLive(each) && !each.metadata?.deletionTimestamp)) {
    const [trouble, podName] = [troubleOf(pod), pod.metadata?.name ?? ""];
    if (trouble) return problem(`The worker's pod ${podName} ${trouble}.`, `pod ${podName}`);
  }
  const refusal = deployment.status?.conditions?.find(
    (each) => each.type === "ReplicaFailure" && each.status === "True",
  );
  return refusal ? problem(`The worker's pod cannot be created (${explained(refusal)}).`, `deployment ${name}`) : null;
}

/** What the store is to be told, if anything. A worker that holds the lease speaks for itself. */
export function newsOf(source: WantedWorker, problem: Problem | null, hasPod: boolean): WorkerState | null {
  if (source.isLeased) return null;
  if (!source.wanted) return hasPod || source.workerStatus === "stopped" ? null : { status: "stopped" };
  if (problem) return problem.message === source.error?.message ? null : { status: "crashed", problem };
  const wasTroubled = source.error?.code === POD_TROUBLE || source.error?.code === LAUNCHER_FAILED;
  return wasTroubled || source.workerStatus === "stopped" ? { status: "starting" } : null;
}
