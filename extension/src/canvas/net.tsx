import { Background, ControlButton, Controls, ReactFlow, type Viewport } from "@xyflow/react";
import { useEffect, useMemo, useRef, useState } from "react";
import { type ArcEdge, ArcView } from "./arc";
import { type Drawing, draw, ends, laneKey, placeKey, shape } from "./layout";
import { type LaneNode, LaneView, type PlaceNode, PlaceView } from "./nodes";
import type { Overview } from "./overview";

const nodeTypes = { place: PlaceView, lane: LaneView };
const edgeTypes = { arc: ArcView };
const MARGIN = 24;
const HEIGHT = { min: 190, max: 560 };

export function Net({ overview }: { overview: Overview }) {
  // biome-ignore lint/correctness/useExhaustiveDependencies: only a new shape may move nodes
  const drawing = useMemo(() => draw(overview), [shape(overview)]);
  const shownNodes = useUnchanged(nodes(overview, drawing));
  const shownEdges = useUnchanged(edges(overview, drawing));
  const [frame, width] = useWidth();
  const { height, viewport: fitted } = useMemo(() => fit(drawing, width), [drawing, width]);
  // The view follows the frame until someone moves it, and again once the net changes shape.
  const [moved, setMoved] = useState<{ drawing: Drawing; viewport: Viewport }>();

  return (
    <div ref={frame} className="wb-net" style={{ height }}>
      {width > 0 && (
        <ReactFlow
          nodes={shownNodes}
          edges={shownEdges}
          nodeTypes={nodeTypes}
          edgeTypes={edgeTypes}
          viewport={moved?.drawing === drawing ? moved.viewport : fitted}
          onViewportChange={(viewport) => setMoved({ drawing, viewport })}
          minZoom={Math.min(0.2, fitted.zoom)}
          nodesDraggable={false}
          nodesConnectable={false}
          nodesFocusable={false}
          edgesFocusable={false}
          elementsSelectable={false}
          // The wheel and the keyboard belong to the notebook. Ctrl + wheel still zooms.
          zoomOnScroll={false}
          preventScrolling={false}
          deleteKeyCode={null}
          selectionKeyCode={null}
          multiSelectionKeyCode={null}
          panActivationKeyCode={null}
          zoomActivationKeyCode={null}
        >
          <Background gap={18} />
          <Controls orientation="horizontal" showInteractive={false} showFitView={false}>
            <ControlButton
              title="Fit view"
              aria-label="Fit view"
              onClick={() => setMoved(undefined)}
            >
              <svg viewBox="0 0 12 12" aria-hidden="true">
                <path d="M0 0h4v1.5H1.5V4H0zM8 0h4v4h-1.5V1.5H8zM0 8h1.5v2.5H4V12H0zM10.5 8H12v4H8v-1.5h2.5z" />
              </svg>
            </ControlButton>
          </Controls>
        </ReactFlow>
      )}
    </div>
  );
}

function nodes({ places, lanes }: Overview, { boxes }: Drawing): (PlaceNode | LaneNode)[] {
  const placed = (id: string) => {
    const { x = 0, y = 0, ...size } = boxes.get(id) ?? {};
    // Without `measured`, React Flow drops a node's edges on each update until it has measured again.
    return { id, position: { x, y }, ...size, measured: size };
  };
  return [
    ...places.map(
      (place): PlaceNode => ({ ...placed(placeKey(place.id)), type: "place", data: { place } }),
    ),
    ...lanes.map(
      (lane): LaneNode => ({ ...placed(laneKey(lane.id)), type: "lane", data: { lane } }),
    ),
  ];
}

function edges({ lanes, arcs }: Overview, { routes }: Drawing): ArcEdge[] {
  const running = new Set(lanes.filter(({ state }) => state === "running").map(({ id }) => id));
  return arcs.map((arc, index) => {
    const [source, target] = ends(arc);
    const route = routes[index];
    const busy = running.has(arc.lane) && (arc.style === "consume" || arc.style === "emit");
    return { id: String(index), type: "arc", source, target, data: route && { arc, route, busy } };
  });
}

function fit(drawing: Drawing, width: number): { height: number; viewport: Viewport } {
  const room = { width: Math.max(width - 2 * MARGIN, 1), height: HEIGHT.max - 2 * MARGIN };
  const zoom = Math.min(1.1, room.width / drawing.width, room.height / drawing.height);
  const height = Math.round(Math.max(HEIGHT.min, drawing.height * zoom + 2 * MARGIN));
  const [x, y] = [(width - drawing.width * zoom) / 2, (height - drawing.height * zoom) / 2];
  return { height, viewport: { x, y, zoom } };
}

/** React Flow draws each new object again, so hand back the old one when nothing in it changed. */
function useUnchanged<T>(items: T[]): T[] {
  const known = useRef(new Map<string, T>());
  const entries = items.map((item) => {
    const json = JSON.stringify(item);
    return [json, known.current.get(json) ?? item] as const;
  });
  known.current = new Map(entries);
  return entries.map(([, item]) => item);
}

function useWidth() {
  const frame = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useEffect(() => {
    // A cell scrolled out of view has no width. Keep the last one, or the notebook would jump.
    const observer = new ResizeObserver(([entry]) =>
      setWidth((last) => entry?.contentRect.width || last),
    );
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  return [frame, width] as const;
}
