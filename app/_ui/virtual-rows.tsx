"use client";

import { useVirtualizer } from "@tanstack/react-virtual";
import clsx from "clsx";
import { memo, type ReactNode, useRef } from "react";

interface VirtualRowsProps<Row> {
  rows: readonly Row[];
  keyOf: (row: Row) => string;
  estimatedRowPx: number;
  role?: "rowgroup";
  /** Must bound the height. */
  className: string;
  children: (row: Row, index: number) => ReactNode;
}

/** A scrolling list that renders only the rows in view. Rows may differ in height. */
export function VirtualRows<Row>({
  rows,
  keyOf,
  estimatedRowPx,
  role,
  className,
  children,
}: VirtualRowsProps<Row>): ReactNode {
  const scroller = useRef<HTMLDivElement>(null);
  // eslint-disable-next-line react-hooks/incompatible-library -- the virtualizer does not leave this component
  const virtualizer = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => estimatedRowPx,
    overscan: 8,
  });
  const items = virtualizer.getVirtualItems();
  return (
    <div ref={scroller} role={role} className={clsx("overflow-y-auto [overflow-anchor:none]", className)}>
      <div style={{ height: virtualizer.getTotalSize(), paddingTop: items[0]?.start }}>
        {items.map(({ index }) => {
          const row = rows[index];
          return (
            row !== undefined && (
              <div key={keyOf(row)} data-index={index} ref={virtualizer.measureElement} className="border-t">
                <Content row={row} index={index} draw={children} />
              </div>
            )
          );
        })}
      </div>
    </div>
  );
}

function RowContent<Row>({
  row,
  index,
  draw,
}: {
  row: Row;
  index: number;
  draw: VirtualRowsProps<Row>["children"];
}): ReactNode {
  return draw(row, index);
}

/** Scrolling renders only the list, with the same `children`, and so draws only the rows that come into view. */
const Content = memo(RowContent) as typeof RowContent;
