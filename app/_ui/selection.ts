export function matchesSearch(name: string, search: string): boolean {
  return name.toLowerCase().includes(search.trim().toLowerCase());
}

export function withChecked(selected: ReadonlySet<string>, names: readonly string[], checked: boolean): Set<string> {
  const changed = new Set(names);
  return new Set(checked ? [...selected, ...names] : [...selected].filter((name) => !changed.has(name)));
}

/** The state of a checkbox that stands for all of `names`. */
export function checkedStateOf(selected: ReadonlySet<string>, names: readonly string[]): boolean | "indeterminate" {
  if (!names.some((name) => selected.has(name))) return false;
  return names.every((name) => selected.has(name)) || "indeterminate";
}
