import type { Metadata } from "next";
import type { ReactNode } from "react";
import { enterSourcePage, type SourcePageProps, titled } from "../source-page";
import { TableDashboard } from "./table-dashboard";

/** The table is named in the query, since its name may hold anything that a path cannot. */
interface Props extends SourcePageProps {
  searchParams: Promise<{ name?: string | string[] }>;
}

async function tableOf({ searchParams }: Props): Promise<string> {
  return String((await searchParams).name ?? "");
}

export async function generateMetadata(props: Props): Promise<Metadata> {
  return titled(await tableOf(props))(props);
}

export default async function TablePage(props: Props): Promise<ReactNode> {
  const table = await tableOf(props);
  const name = await enterSourcePage(props, `/table?name=${encodeURIComponent(table)}`);
  return <TableDashboard key={`${name} ${table}`} name={name} table={table} />;
}
