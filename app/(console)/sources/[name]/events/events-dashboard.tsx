"use client";

import type { ReactNode } from "react";
import { SourceFrame } from "../source-frame";
import { EventsSection } from "./events-section";

export function EventsDashboard({ name }: { name: string }): ReactNode {
  return <SourceFrame name={name}>{() => <EventsSection name={name} isWholePage />}</SourceFrame>;
}
