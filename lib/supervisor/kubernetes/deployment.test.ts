import { expect, test } from "vitest";
import { workerDeployment } from "./deployment";

test("a worker gets the Secret of password files as its folder, only if one is named", () => {
  const podOf = (passwordsSecret?: string) => {
    const settings = { image: "tidemark", secret: "tidemark", cpuLimit: "2", memoryLimit: "2Gi", passwordsSecret };
    return workerDeployment({ name: "shop", sourceId: "id", wanted: true } as any, settings).spec!.template.spec!;
  };
  expect(JSON.stringify(podOf())).not.toContain("password");
  const { volumes, containers } = podOf("tokens");
  const { name } = volumes!.find(({ secret }) => secret?.secretName === "tokens")!;
  const { mountPath } = containers[0]!.volumeMounts!.find((mount) => mount.name === name)!;
  expect(containers[0]!.command).toContain(`--password-dir=${mountPath}`);
});
