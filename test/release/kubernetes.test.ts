/** No container runtime is needed: where a kubelet would start a container, the test runs its command as a process. */
import { mkdir, symlink } from "node:fs/promises";
import path from "node:path";
import {
  AuthorizationV1Api,
  KubeConfig,
  PatchStrategy,
  setHeaderOptions,
  type V1Container,
  type V1Pod,
} from "@kubernetes/client-node";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createPair, newSecretKey } from "../control-plane/control-fixtures";
import { CLI, startCommand, type Command } from "../support/command";
import { NAMESPACE as namespace, startControlPlane, type ControlPlane } from "../support/kubernetes";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { startProduct, type Product } from "../support/product";
import { until } from "../support/until";

const MANIFESTS = path.join(import.meta.dirname, "../../deploy/kubernetes");
const NAME = "_odd_name-";
const MERGE = setHeaderOptions("Content-Type", PatchStrategy.MergePatch);
/** The probes' port is fixed, so each run has a loopback address of its own. */
const POD_ADDRESS = `127.1.${(process.pid >> 7) % 256}.${(process.pid % 128) + 1}`;

let plane: ControlPlane;
let server: TestPostgres;
let product: Product;
let kubeconfig: string;
let pair: Awaited<ReturnType<typeof createPair>>;
let worker: Command;
let rows = 0;
const cleanups: (() => Promise<unknown>)[] = [];

const labelled = (component: string) => ({ namespace, labelSelector: `app.kubernetes.io/component=${component}` });
const pods = async (component = "worker") => (await plane.core.listNamespacedPod(labelled(component))).items;
const deployments = async () => (await plane.apps.listNamespacedDeployment(labelled("worker"))).items;
const onePod = (component?: string) => until("a pod is made", async () => (await pods(component))[0]);
const scalesTo = (replicas: number) =>
  until(`one Deployment of ${replicas}`, async () => {
    const found = await deployments();
    return found.length === 1 && found[0]!.spec!.replicas === replicas;
  });
const view = () => product.api("GET", `/sources/${NAME}`);

async function readSecret(name: string) {
  const { data } = await plane.core.readNamespacedSecret({ namespace, name });
  return Object.fromEntries(Object.entries(data!).map(([key, value]) => [key, atob(value)]));
}

async function environmentOf({ env = [], envFrom = [] }: V1Container) {
  const environment: Record<string, string | undefined> = {};
  for (const { secretRef } of envFrom) Object.assign(environment, await readSecret(secretRef!.name));
  for (const { name, value, valueFrom: { secretKeyRef, fieldRef } = {} } of env)
    if (secretKeyRef) environment[name] = (await readSecret(secretKeyRef.name))[secretKeyRef.key];
    else environment[name] = fieldRef?.fieldPath === "status.podIP" ? POD_ADDRESS : value;
  return environment;
}

async function runPod(pod: V1Pod) {
  const container = pod.spec!.containers[0]!;
  const [program, ...args] = container.command!;
  const PATH = [path.join(plane.directory, "bin"), path.dirname(process.execPath)].join(path.delimiter);
  const command = startCommand(program!, args, { ...(await environmentOf(container)), PATH });
  cleanups.push(() => command.stop("SIGKILL"));
  return command;
}

async function expectReplication() {
  await server.query(pair.upstream, "INSERT INTO notes VALUES ($1)", [++rows]);
  await until("a row arrives", async () => (await server.query(pair.destination, "TABLE notes")).length === rows);
}

beforeAll(async () => {
  server = await startPostgres();
  cleanups.push(() => server.destroy());
  plane = await startControlPlane();
  cleanups.push(plane.stop);
  await mkdir(path.join(plane.directory, "bin"));
  await symlink(CLI, path.join(plane.directory, "bin/tidemark"));

  const stringData = {
    TIDEMARK_STORE_URL: (await server.createDatabase("store")).replace("@", ":hush-hush@"),
    TIDEMARK_SECRET_KEY: newSecretKey(),
    TIDEMARK_TOKEN: newSecretKey(),
  };
  await plane.core.createNamespacedSecret({ namespace, body: { metadata: { name: "tidemark" }, stringData } });
  for (const name of ["rbac.yaml", "server.yaml"]) await plane.create(path.join(MANIFESTS, name));

  const { serviceAccountName, containers } = (await onePod("server")).spec!;
  kubeconfig = await plane.kubeconfigOf(serviceAccountName!);
  product = await startProduct({
    args: [...containers[0]!.command!.slice(2), "--host=127.0.0.1", `--kubeconfig=${kubeconfig}`],
    env: await environmentOf(containers[0]!),
  });
  cleanups.push(() => product.destroy());
  pair = await createPair(server, "CREATE TABLE notes (id int PRIMARY KEY)");
}, 900_000);

afterAll(async () => {
  for (const cleanup of cleanups.reverse()) await cleanup();
});

test("the role allows no reading of secrets, and nothing in another namespace", async () => {
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig);
  const may = async (resourceAttributes: object) => {
    const body = { spec: { resourceAttributes } };
    return (await config.makeApiClient(AuthorizationV1Api).createSelfSubjectAccessReview({ body })).status!.allowed;
  };
  expect(await may({ namespace, verb: "list", resource: "pods" })).toBe(true);
  expect(await may({ namespace, verb: "get", resource: "secrets" })).toBe(false);
  expect(await may({ namespace: "default", verb: "list", resource: "pods" })).toBe(false);
});

test("a refusal by the API shows on the source, until the role is granted", async () => {
  const binding = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "RoleBinding" };
  const { roleRef, subjects } = await plane.objects.read<any>({
    ...binding,
    metadata: { name: "tidemark", namespace },
  });
  await plane.objects.delete({ ...binding, metadata: { name: "tidemark" } });
  await until("the API refuses", () => product.log().includes("forbidden"));
  await product.api("POST", "/sources", { ...pair.definition, name: NAME });
  expect(await until("the source shows it", async () => (await view()).error)).toMatchObject({
    code: "launcher_failed",
    message: expect.stringContaining('cannot list resource "'),
  });

  await plane.objects.create({ ...binding, metadata: { name: "tidemark" }, roleRef, subjects });
  await until("the source is starting", async () => (await view()).status === "starting");
});

test("a pod's trouble shows as the worker's status", async () => {
  const name = (await onePod()).metadata!.name!;
  const setState = (state: object) => {
    const status = { containerStatuses: [{ name: "worker", image: "x", imageID: "", ready: false, state }] };
    return plane.core.patchNamespacedPodStatus({ namespace, name, body: { status } }, MERGE);
  };
  await setState({ waiting: { reason: "ImagePullBackOff", message: "no such image" } });
  await until("the source is stalled", async () => (await view()).status === "stalled");
  expect(await view()).toMatchObject({
    worker: { status: "crashed" },
    error: { code: "worker_pod_trouble", message: expect.stringContaining("ImagePullBackOff: no such image") },
  });
  await setState({ running: {} });
  await until("the trouble has passed", async () => (await view()).error === null);
});

test("the pod has limits and no secret in it, and its command replicates and answers its probes", async () => {
  const pod = await onePod();
  const container = pod.spec!.containers[0]!;
  expect(container).toMatchObject({ image: "tidemark:0.1.0", resources: { limits: { cpu: "2", memory: "2Gi" } } });
  const visible = JSON.stringify([pod, await deployments()]);
  for (const secret of Object.values(await readSecret("tidemark"))) expect(visible).not.toContain(secret);

  worker = await runPod(pod);
  await expectReplication();
  await product.api("POST", `/sources/${NAME}/wait`, { timeout_seconds: 60 });
  expect(await view()).toMatchObject({ status: "running", worker: { status: "ready", pid: worker.pid } });
  for (const { httpGet } of [container.startupProbe!, container.livenessProbe!, container.readinessProbe!]) {
    const { containerPort } = container.ports!.find(({ name }) => name === httpGet!.port)!;
    expect((await fetch(`http://${POD_ADDRESS}:${containerPort}${httpGet!.path}`)).status).toBe(200);
  }
});

test("a Deployment that somebody removes is made again, and what somebody adds to it stays", async () => {
  const { name, uid } = (await deployments())[0]!.metadata!;
  await plane.apps.deleteNamespacedDeployment({ namespace, name: name! });
  await until("it is back", async () => (await deployments())[0]!.metadata!.uid !== uid);
  const spec = { replicas: 3, template: { spec: { nodeSelector: { disk: "fast" } } } };
  await plane.apps.patchNamespacedDeployment({ namespace, name: name!, body: { spec } }, MERGE);
  await scalesTo(1);
  expect((await deployments())[0]!.spec!.template.spec!.nodeSelector).toEqual({ disk: "fast" });
});

test("pause scales to zero, and resume back to one", async () => {
  await product.api("POST", `/sources/${NAME}/pause`);
  await scalesTo(0);
  await until("no pod is left", async () => (await pods()).length === 0);
  expect(await worker.stop()).toBe(0);
  expect(await view()).toMatchObject({ status: "paused", worker: { status: "stopped" } });

  await product.api("POST", `/sources/${NAME}/resume`);
  await scalesTo(1);
  worker = await runPod(await onePod());
  await expectReplication();
});

test("the worker outlasts the web server, and delete removes its Deployment", async () => {
  await product.stop();
  await expectReplication();
  expect(await deployments()).toMatchObject([{ spec: { replicas: 1 } }]);
  await product.start();

  await product.api("DELETE", `/sources/${NAME}`);
  await until("all of it is gone", async () => (await deployments()).length + (await pods()).length === 0);
  expect(await worker.exited).toBe(0);
  expect(await pods("server")).toHaveLength(2);
});
