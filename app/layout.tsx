import "@fontsource-variable/inter";
import "./globals.css";
import type { Metadata } from "next";
import { connection } from "next/server";
import type { ReactNode } from "react";
import { QueryProvider } from "./_client/query-provider";

export const metadata: Metadata = { title: { default: "Tidemark", template: "%s · Tidemark" }, icons: "/icon.svg" };

export default async function RootLayout({ children }: { children: ReactNode }): Promise<ReactNode> {
  // A page that was rendered at build time would lack the request's nonce, and its scripts would not run.
  await connection();
  return (
    <html lang="en">
      <body>
        <QueryProvider>{children}</QueryProvider>
      </body>
    </html>
  );
}
