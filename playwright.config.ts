import { defineConfig } from "@playwright/test";
import { ensureChromium } from "./scripts/chromium.mjs";

export default defineConfig({
  testDir: "e2e",
  workers: 1,
  forbidOnly: Boolean(process.env.CI),
  reporter: "list",
  // Only backstops, wide enough for a machine that is running the other tests too.
  timeout: 600_000,
  expect: { timeout: 90_000 },
  use: {
    viewport: { width: 1360, height: 900 },
    actionTimeout: 90_000,
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: await ensureChromium(),
      // The tests need no network, and so the browser should try none.
      args: [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
      ],
    },
  },
});
