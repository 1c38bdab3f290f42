import type { V1Deployment, V1Pod } from "@kubernetes/client-node";
import type { Problem } from "../../domain/problem";
import type { WantedWorker } from "../../store/workers/supervision";
import type { Fleet, FleetHost, Launcher } from "../launcher";
import { apiMessageOf, Cluster, type ClusterSettings } from "./cluster";
import { isUpToDate, SOURCE_LABEL, workerDeployment, workerLabels, type PodSettings } from "./deployment";
import { isLive, launcherFailed, newsOf, podProblem } from "./trouble";

/** Passes come with every request to any source. The API is asked at once only when what is wanted has changed. */
const LOOK_INTERVAL_MS = 1500;

/** Keeps one Deployment for each source. They outlast the supervisor, so an upgrade of the web server stops no copying. */
export function kubernetesLauncher(settings: ClusterSettings & PodSettings): Launcher {
  const cluster = new Cluster(settings);
  return (host) => new KubernetesFleet(cluster, settings, host);
}

function sourceIdOf({ metadata }: V1Deployment | V1Pod): string {
  return metadata?.labels?.[SOURCE_LABEL] ?? "";
}

class KubernetesFleet implements Fleet {
  private lastLook = { wishes: "", atMs: -Infinity };
  private lastFailure = "";

  constructor(
    private readonly cluster: Cluster,
    private readonly settings: PodSettings,
    private readonly host: FleetHost,
  ) {}

  async reconcile(sources: WantedWorker[]): Promise<void> {
    const wishes = sources
      .map(({ sourceId, wanted }) => `${sourceId} ${String(wanted)}`)
      .sort()
      .join();
    if (wishes === this.lastLook.wishes && performance.now() - this.lastLook.atMs < LOOK_INTERVAL_MS) return;
    this.lastLook = { wishes, atMs: performance.now() };

    let found: Awaited<ReturnType<Cluster["list"]>>;
    try {
      found = await this.cluster.list(workerLabels(this.settings));
    } catch (error) {
      const problem = this.failed(error);
      for (const source of sources) this.tell(source, problem, true);
      return;
    }
    const deployments = new Map(found.deployments.map((each) => [sourceIdOf(each), each]));
    const pods = new Map<string, V1Pod[]>();
    for (const pod of found.pods) pods.set(sourceIdOf(pod), [...(pods.get(sourceIdOf(pod)) ?? []), pod]);

    for (const source of sources) {
      const own = pods.get(source.sourceId) ?? [];
      const problem = await this.keep(source, deployments.get(source.sourceId)).then(
        (deployment) => podProblem(deployment, own),
        (error: unknown) => this.failed(error),
      );
      this.tell(source, problem, own.some(isLive));
      deployments.delete(source.sourceId);
    }
    for (const [sourceId, orphan] of deployments)
      if (sourceId) await this.cluster.delete(orphan).catch((error: unknown) => this.failed(error));
  }

  standBy(): void {
    this.lastFailure = "";
  }

  stop(): Promise<void> {
    return Promise.resolve();
  }

  private async keep(source: WantedWorker, found: V1Deployment | undefined): Promise<V1Deployment> {
    const wanted = workerDeployment(source, this.settings);
    if (found && isUpToDate(found, wanted)) return found;
    const applied = await this.cluster.apply(wanted);
    this.host.log.info({ source: source.name, replicas: wanted.spec?.replicas }, "Applied the worker's Deployment");
    return applied;
  }

  private tell(source: WantedWorker, problem: Problem | null, hasPod: boolean): void {
    const news = newsOf(source, problem, hasPod);
    if (news) this.host.record(source.sourceId, news);
  }

  private failed(error: unknown): Problem {
    const problem = launcherFailed(apiMessageOf(error));
    if (problem.message !== this.lastFailure) this.host.log.warn(problem.message);
    this.lastFailure = problem.message;
    return problem;
  }
}
