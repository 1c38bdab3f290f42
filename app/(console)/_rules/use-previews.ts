import { keepPreviousData, useQueries, useQuery, type UseQueryResult } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { problemOf, read } from "@/app/_client/api";
import type { TableRule } from "@/lib/domain/source/rules";
import type { RulePreview } from "@/lib/domain/views/rule-view";
import type { ListedTable } from "@/lib/domain/views/view";
import { fullName, type PlacedRule } from "./listed-tables";

/** Each preview is work for the upstream, so none is asked for while the user types. */
const TYPING_PAUSE_MS = 500;
const ASKED_ONCE = { refetchOnWindowFocus: false, gcTime: 0 };

/** Where rules are previewed: on a source, or on a connection that `body` gives. */
export interface Previewer {
  path: string;
  body?: object;
}

/** While the rule has changed since, the last answer stays and `isCurrent` is false. A null rule asks nothing. */
export function useRulePreview(
  { path, body }: Previewer,
  rule: TableRule | null,
): { query: UseQueryResult<RulePreview>; isCurrent: boolean } {
  const [asked, setAsked] = useState(rule);
  useEffect(() => {
    const timer = setTimeout(() => {
      if (rule) setAsked(rule);
    }, TYPING_PAUSE_MS);
    return (): void => {
      clearTimeout(timer);
    };
  }, [rule]);
  const query = useQuery({
    queryKey: ["rule-preview", path, body, asked],
    queryFn: ({ signal }) => read<RulePreview>(path, signal, { ...body, rule: asked }),
    enabled: asked !== null,
    placeholderData: keepPreviousData,
    ...ASKED_ONCE,
  });
  return { query, isCurrent: asked === rule && !query.isFetching };
}

/** A rule follows its table through a rename, so the server is asked about those whose names the upstream lacks. */
export function usePlacedRules(
  previewer: Previewer | null,
  rules: readonly TableRule[],
  tables: readonly ListedTable[] | undefined,
): PlacedRule[] {
  const byName = new Map(rules.length > 0 ? tables?.map((one) => [fullName(one.table), one]) : []);
  const strays = tables ? rules.filter(({ table }) => !byName.has(fullName(table))) : [];
  const answers = useQueries({
    queries: strays.map(({ table }) => ({
      queryKey: ["rule-table", previewer, table],
      queryFn: ({ signal }: { signal: AbortSignal }): Promise<RulePreview> =>
        read(previewer?.path ?? "", signal, { ...previewer?.body, rule: { table }, rows: 0 }),
      enabled: previewer !== null,
      ...ASKED_ONCE,
    })),
  });
  return rules.map((rule) => {
    const answer = answers[strays.indexOf(rule)];
    if (answer?.error && problemOf(answer.error).code === "unknown_table") return { rule, table: null };
    return { rule, table: byName.get(fullName(answer?.data?.table ?? rule.table)) };
  });
}
