import { createHash } from "node:crypto";
import type { V1Deployment, V1EnvVar, V1Probe } from "@kubernetes/client-node";
import type { WantedWorker } from "../../store/workers/supervision";

export interface PodSettings {
  /** Has `tidemark` on its PATH, and a numeric user other than root. */
  image: string;
  /** Holds the store's address and the secret key. It also tells two Tidemarks in one namespace apart. */
  secret: string;
  /** Its keys are the password files. The kubelet keeps them current in a running pod. */
  passwordsSecret?: string;
  cpuLimit: string;
  memoryLimit: string;
}

export const SOURCE_LABEL = "tidemark/source-id";
const DIGEST_ANNOTATION = "tidemark/digest";

const PROBE_PORT = 4001;
const PASSWORDS_PATH = "/etc/tidemark/passwords";
/** Leaves room for the suffixes of the source's id, the ReplicaSet and the pod in a host name's 63 characters. */
const NAME_LENGTH_MAX = 28;

export function workerLabels({ secret }: PodSettings): Record<string, string> {
  return {
    "app.kubernetes.io/name": "tidemark",
    "app.kubernetes.io/component": "worker",
    "app.kubernetes.io/instance": secret,
  };
}

/** The id keeps apart names that differ only in what Kubernetes forbids, and a source that was made again. */
export function deploymentName({ name, sourceId }: Pick<WantedWorker, "name" | "sourceId">): string {
  return `tidemark-${name.replaceAll("_", "-").slice(0, NAME_LENGTH_MAX)}-${sourceId.slice(0, 8)}`;
}

function probe(path: string, periodSeconds: number, failureThreshold: number): V1Probe {
  return { httpGet: { path, port: "probes" }, periodSeconds, timeoutSeconds: periodSeconds, failureThreshold };
}

export function workerDeployment(source: WantedWorker, settings: PodSettings): V1Deployment {
  const labels = { ...workerLabels(settings), [SOURCE_LABEL]: source.sourceId };
  const fromSecret = (name: string): V1EnvVar => ({
    name,
    valueFrom: { secretKeyRef: { name: settings.secret, key: name } },
  });
  const secretName = settings.passwordsSecret;
  const forPasswords = <Item>(item: Item): Item[] => (secretName ? [item] : []);
  const container = {
    name: "worker",
    image: settings.image,
    command: [
      "tidemark",
      "worker",
      `--source=${source.name}`,
      `--probe-port=${PROBE_PORT}`,
      ...forPasswords(`--password-dir=${PASSWORDS_PATH}`),
    ],
    env: [
      fromSecret("TIDEMARK_STORE_URL"),
      fromSecret("TIDEMARK_SECRET_KEY"),
      { name: "TIDEMARK_PROBE_HOST", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
    ],
    ports: [{ name: "probes", containerPort: PROBE_PORT }],
    startupProbe: probe("/live", 2, 60),
    livenessProbe: probe("/live", 5, 4),
    readinessProbe: probe("/ready", 5, 3),
    resources: {
      requests: { cpu: "50m", memory: "192Mi" },
      limits: { cpu: settings.cpuLimit, memory: settings.memoryLimit },
    },
    // The end of the log then says why a worker could not start.
    terminationMessagePolicy: "FallbackToLogsOnError",
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    volumeMounts: [
      { name: "scratch", mountPath: "/tmp" },
      ...forPasswords({ name: "passwords", mountPath: PASSWORDS_PATH, readOnly: true }),
    ],
  };
  const spec: V1Deployment["spec"] = {
    replicas: Number(source.wanted),
    revisionHistoryLimit: 1,
    // The default, a rolling update, suits: the new pod waits as a spare, and takes over as the old one stops.
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: {
        containers: [container],
        volumes: [{ name: "scratch", emptyDir: {} }, ...forPasswords({ name: "passwords", secret: { secretName } })],
        automountServiceAccountToken: false,
        // A Service named "tidemark" would otherwise set TIDEMARK_PORT.
        enableServiceLinks: false,
        terminationGracePeriodSeconds: 10,
        securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
      },
    },
  };
  const digest = createHash("sha256").update(JSON.stringify(spec)).digest("hex");
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: {
      name: deploymentName(source),
      labels,
      annotations: { "tidemark/source": source.name, [DIGEST_ANNOTATION]: digest },
    },
    spec,
  };
}

/** Fields that others have added, such as a node selector, make no difference. */
export function isUpToDate(found: V1Deployment | undefined, wanted: V1Deployment): boolean {
  return (
    found?.spec?.replicas === wanted.spec?.replicas &&
    found?.metadata?.annotations?.[DIGEST_ANNOTATION] === wanted.metadata?.annotations?.[DIGEST_ANNOTATION]
  );
}
