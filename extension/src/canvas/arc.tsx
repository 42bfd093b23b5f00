import { type Edge, EdgeLabelRenderer, type EdgeProps } from "@xyflow/react";
import { useId } from "react";
import { arcCaption } from "./format";
import type { Route } from "./layout";
import type { Arc } from "./overview";

export type ArcEdge = Edge<{ arc: Arc; route: Route; busy: boolean }, "arc">;

export function ArcView({ data }: EdgeProps<ArcEdge>) {
  const head = useId();
  if (!data) return null;
  const { arc, route, busy } = data;
  const caption = arcCaption(arc);
  const { x, y, width, height } = route.caption;
  return (
    <g className="wb-arc" data-style={arc.style} data-busy={busy}>
      <marker id={head} overflow="visible" orient="auto" markerUnits="userSpaceOnUse">
        {arc.style === "absent" ? <circle cx="-3" r="4" /> : <path d="M-7,-4.5 1,0 -7,4.5Z" />}
      </marker>
      <path className="wb-line" d={route.path} markerEnd={`url(#${head})`} />
      {busy && <path className="wb-flow" d={route.path} />}
      {caption && (
        <EdgeLabelRenderer>
          <div
            className="wb-caption wb-clip"
            data-style={arc.style}
            title={caption}
            style={{ left: x, top: y, width, height }}
          >
            {caption}
          </div>
        </EdgeLabelRenderer>
      )}
    </g>
  );
}
