import { InvalidArgumentError, Option, type Command } from "commander";
import manifest from "../../package.json";
import { ProblemError } from "../domain/problem";
import { externalLauncher, type Launcher } from "../supervisor/launcher";

const LAUNCHERS = ["process", "kubernetes", "external"] as const;

export interface LauncherOptions {
  launcher: (typeof LAUNCHERS)[number];
  kubeconfig?: string;
  namespace?: string;
  workerImage: string;
  workerSecret: string;
  workerPasswords?: string;
  workerCpu: string;
  workerMemory: string;
}

function matching(pattern: RegExp, advice: string): (text: string) => string {
  return (text) => {
    if (pattern.test(text.trim())) return text.trim();
    throw new InvalidArgumentError(advice);
  };
}

const parseName = matching(/^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/, "Use up to 63 lower-case letters, digits, - and .");

export function addLauncherOptions(command: Command): Command {
  command.addOption(
    new Option("--launcher <kind>", "what runs the workers")
      .env("TIDEMARK_LAUNCHER")
      .choices(LAUNCHERS)
      .default("process"),
  );
  for (const option of [
    new Option("--kubeconfig <file>", "the cluster, unless Tidemark runs in it").env("KUBECONFIG"),
    new Option("--namespace <name>", "where the workers run").env("TIDEMARK_NAMESPACE").argParser(parseName),
    new Option("--worker-image <image>", "the workers' image")
      .env("TIDEMARK_WORKER_IMAGE")
      .default(`tidemark:${manifest.version}`),
    new Option("--worker-secret <name>", "the Secret with TIDEMARK_STORE_URL and TIDEMARK_SECRET_KEY")
      .env("TIDEMARK_WORKER_SECRET")
      .default("tidemark")
      .argParser(parseName),
    new Option("--worker-passwords <name>", "the Secret that each worker mounts as its folder of password files")
      .env("TIDEMARK_WORKER_PASSWORDS")
      .argParser(parseName),
    new Option("--worker-cpu <quantity>", "each worker's processor limit")
      .env("TIDEMARK_WORKER_CPU")
      .default("2")
      .argParser(matching(/^\d*\.?\d+m?$/, "Write it as Kubernetes does, such as 2 or 500m.")),
    new Option("--worker-memory <quantity>", "each worker's memory limit")
      .env("TIDEMARK_WORKER_MEMORY")
      .default("2Gi")
      .argParser(matching(/^\d*\.?\d+[MG]i?$/, "Write it as Kubernetes does, such as 2Gi or 512Mi.")),
  ])
    command.addOption(option.helpGroup("With --launcher kubernetes:"));
  return command;
}

/** Undefined for child processes, whose launcher needs what only a running server has. */
export async function chooseLauncher(
  options: LauncherOptions,
  storeUrl: string | undefined,
): Promise<Launcher | undefined> {
  if (options.launcher === "process") return undefined;
  if (!storeUrl)
    throw new ProblemError({
      code: "bad_setting",
      message: `--launcher ${options.launcher} needs a store that its workers can reach, and the private store is closed to them.`,
      hint: "Name a PostgreSQL database with --store-url or TIDEMARK_STORE_URL.",
    });
  if (options.launcher === "external") return externalLauncher;
  // Its client is several times the size of all the rest.
  const { kubernetesLauncher } = await import("../supervisor/kubernetes/launcher");
  return kubernetesLauncher({
    kubeconfig: options.kubeconfig,
    namespace: options.namespace,
    image: options.workerImage,
    secret: options.workerSecret,
    passwordsSecret: options.workerPasswords,
    cpuLimit: options.workerCpu,
    memoryLimit: options.workerMemory,
  });
}
