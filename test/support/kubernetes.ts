import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { AppsV1Api, CoreV1Api, Health, KubeConfig, KubernetesObjectApi } from "@kubernetes/client-node";
import { parseAllDocuments } from "yaml";
import { freePort } from "../../lib/cluster/free-port";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { startCommand, type Command } from "./command";
import { condaProgram } from "./conda";
import { until } from "./until";

export const NAMESPACE = "replication";

const KUBERNETES_VERSION = "1.34";
const ETCD_VERSION = "3.4";

function untilUp(program: Command, what: string, check: () => Promise<unknown>) {
  return until(what, check, 120).catch((error: unknown) => {
    throw new Error(program.log().slice(-3000), { cause: error });
  });
}

/** A real control plane on loopback, with no node. Every client gets a kubeconfig that names it alone. */
export async function startControlPlane() {
  const etcd = await condaProgram("etcd", "etcd", ETCD_VERSION);
  const programs = await condaProgram("", "kubernetes-server", KUBERNETES_VERSION);
  const directory = await makeScratchDirectory("tidemark-kubernetes-");
  const file = (name: string) => path.join(directory, name);
  const address = async (scheme: string) => `${scheme}://127.0.0.1:${await freePort()}`;
  const [clients, peers, server] = [await address("http"), await address("http"), await address("https")];
  const running: Command[] = [];
  const start = (program: string, flags: Record<string, string>) => {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    running.push(startCommand(program, args));
    return running.at(-1)!;
  };
  const stop = async () => {
    await Promise.all(running.map((each) => each.stop("SIGKILL")));
    await removeDirectory(directory);
  };

  async function writeKubeconfig(name: string, token: string) {
    const config = {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name, cluster: { server, "certificate-authority": file("apiserver.crt") } }],
      users: [{ name, user: { token } }],
      contexts: [{ name, context: { cluster: name, user: name, namespace: NAMESPACE } }],
      "current-context": name,
    };
    await writeFile(file(`${name}.json`), JSON.stringify(config));
    return file(`${name}.json`);
  }

  try {
    const adminToken = randomUUID();
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    await writeFile(file("accounts.key"), privateKey.export({ type: "pkcs1", format: "pem" }));
    await writeFile(file("tokens.csv"), `${adminToken},admin,admin,system:masters\n`);
    start(etcd, {
      "data-dir": file("etcd"),
      "listen-client-urls": clients,
      "advertise-client-urls": clients,
      "listen-peer-urls": peers,
      "initial-advertise-peer-urls": peers,
      "initial-cluster": `default=${peers}`,
      "unsafe-no-fsync": "true",
    });
    const apiServer = start(path.join(programs, "kube-apiserver"), {
      "etcd-servers": clients,
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "endpoint-reconciler-type": "none",
      "secure-port": new URL(server).port,
      "cert-dir": directory,
      "token-auth-file": file("tokens.csv"),
      "authorization-mode": "RBAC",
      "service-account-issuer": server,
      "service-account-key-file": file("accounts.key"),
      "service-account-signing-key-file": file("accounts.key"),
      "service-cluster-ip-range": "10.0.0.0/24",
    });

    const kubeconfig = await writeKubeconfig("admin", adminToken);
    const config = new KubeConfig();
    config.loadFromFile(kubeconfig);
    const core = config.makeApiClient(CoreV1Api);
    const objects = KubernetesObjectApi.makeApiClient(config);
    // Under the strictest of the standard policies, so that a pod which it would refuse is never made.
    const metadata = { name: NAMESPACE, labels: { "pod-security.kubernetes.io/enforce": "restricted" } };
    // The controller manager gives up on a server that answers but is not yet healthy.
    await untilUp(apiServer, "the API server is ready", () => new Health(config).readyz({}));
    await core.createNamespace({ body: { metadata } });
    const controllers = start(path.join(programs, "kube-controller-manager"), {
      kubeconfig,
      controllers: "deployment,replicaset,garbagecollector,serviceaccount",
      "leader-elect": "false",
      "bind-address": "127.0.0.1",
      "secure-port": "0",
    });
    await untilUp(controllers, "the controllers work", () =>
      core.readNamespacedServiceAccount({ namespace: NAMESPACE, name: "default" }),
    );

    return {
      directory,
      core,
      apps: config.makeApiClient(AppsV1Api),
      objects,
      stop,
      async create(manifest: string) {
        for (const document of parseAllDocuments(await readFile(manifest, "utf8")))
          await objects.create(document.toJS());
      },
      /** A kubeconfig with a real token of the service account. */
      async kubeconfigOf(name: string) {
        const body = { spec: { audiences: [] } };
        const { status } = await core.createNamespacedServiceAccountToken({ name, namespace: NAMESPACE, body });
        return writeKubeconfig(name, status!.token);
      },
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

export type ControlPlane = Awaited<ReturnType<typeof startControlPlane>>;
