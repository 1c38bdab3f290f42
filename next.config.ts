import type { NextConfig } from "next";

const config: NextConfig = {
  // Left external, pg is reached through a symlink in .next, which `npm pack` drops.
  transpilePackages: ["pg"],
  images: { unoptimized: true },
  // tsc is a step of its own in CI.
  typescript: { ignoreBuildErrors: true },
  poweredByHeader: false,
  agentRules: false,
  // In development it would print each action's arguments, passwords and tokens included.
  logging: { serverFunctions: false },
  // The same bound as REQUEST_BODY_BYTES_MAX: lib is not there to import in an installed package.
  experimental: { serverActions: { bodySizeLimit: "4mb" } },
};

export default config;
