import {
  ApiException,
  AppsV1Api,
  CoreV1Api,
  createConfiguration,
  KubeConfig,
  PatchStrategy,
  ServerConfiguration,
  setHeaderOptions,
  type V1Deployment,
  type V1Pod,
} from "@kubernetes/client-node";
import { messageOf, ProblemError } from "../../domain/problem";

export interface ClusterSettings {
  /** Without it, the service account of the pod that this process runs in. */
  kubeconfig?: string;
  /** Without it, that of the kubeconfig's context or of this pod. */
  namespace?: string;
}

const REQUEST_TIMEOUT_MS = 10_000;

/** `~/.kube/config` is never assumed: its current context may be any cluster that its owner last looked at. */
function loadConfig({ kubeconfig }: ClusterSettings): { config: KubeConfig; server: string } {
  const config = new KubeConfig();
  const refusal = (message: string): ProblemError =>
    new ProblemError({
      code: "bad_setting",
      message,
      hint: "Name one kubeconfig file, with a current context, through --kubeconfig or KUBECONFIG.",
    });
  if (!kubeconfig && !process.env.KUBERNETES_SERVICE_HOST)
    throw refusal("--launcher kubernetes needs a cluster, and Tidemark is not running in a pod.");
  try {
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else config.loadFromCluster();
  } catch (error) {
    // The parser goes on to quote the file, which holds credentials.
    throw refusal(`The kubeconfig cannot be read: ${messageOf(error).split("\n")[0] ?? ""}`);
  }
  const server = config.getCurrentCluster()?.server;
  if (!server) throw refusal("The kubeconfig has no current context that names a cluster.");
  return { config, server };
}

/** The API's own sentence, without the client's dump of the whole answer. */
export function apiMessageOf(error: unknown): string {
  if (!(error instanceof ApiException)) return messageOf(error);
  try {
    return (JSON.parse(String(error.body)) as { message: string }).message;
  } catch {
    return `the API answered with status ${error.code}`;
  }
}

/** Every request that Tidemark makes of Kubernetes. deploy/kubernetes/rbac.yaml allows these and no others. */
export class Cluster {
  private readonly namespace: string;
  private readonly apps: AppsV1Api;
  private readonly core: CoreV1Api;

  constructor(settings: ClusterSettings) {
    const { config, server } = loadConfig(settings);
    this.namespace = settings.namespace || config.getContextObject(config.currentContext)?.namespace || "default";
    const configuration = createConfiguration({
      baseServer: new ServerConfiguration(server, {}),
      authMethods: { default: config },
      promiseMiddleware: [
        {
          pre: (request) => {
            request.setSignal(AbortSignal.timeout(REQUEST_TIMEOUT_MS));
            return Promise.resolve(request);
          },
          post: (response) => Promise.resolve(response),
        },
      ],
    });
    this.apps = new AppsV1Api(configuration);
    this.core = new CoreV1Api(configuration);
  }

  async list(labels: Record<string, string>): Promise<{ deployments: V1Deployment[]; pods: V1Pod[] }> {
    const labelSelector = Object.entries(labels)
      .map(([key, value]) => `${key}=${value}`)
      .join();
    const request = { namespace: this.namespace, labelSelector };
    const deployments = await this.apps.listNamespacedDeployment(request);
    return { deployments: deployments.items, pods: (await this.core.listNamespacedPod(request)).items };
  }

  /** Server-side apply, which leaves alone the fields that others have set. */
  apply(body: V1Deployment): Promise<V1Deployment> {
    return this.apps.patchNamespacedDeployment(
      { namespace: this.namespace, name: body.metadata?.name ?? "", body, fieldManager: "tidemark", force: true },
      setHeaderOptions("Content-Type", PatchStrategy.ServerSideApply),
    );
  }

  async delete({ metadata }: V1Deployment): Promise<void> {
    await this.apps.deleteNamespacedDeployment({ namespace: this.namespace, name: metadata?.name ?? "" });
  }
}
