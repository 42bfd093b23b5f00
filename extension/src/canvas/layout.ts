import { type EdgeLabel, Graph, layout, type NodeLabel, type Point } from "@dagrejs/dagre";
import { arcCaption } from "./format";
import type { Arc, Overview } from "./overview";

// Sizes are fixed, so that no count or state can move a node.
const PLACE = { width: 72, height: 72 };
const PLACE_WITH_NAME = { width: 96, height: 116 };
const LANE = { width: 188, height: 94 };
const CAPTION = { perCharacter: 6.7, padding: 14, maxWidth: 190, height: 20, runUp: 28 };

export interface Box extends Point {
  width: number;
  height: number;
}

export interface Route {
  path: string;
  caption: Box;
}

export interface Drawing {
  width: number;
  height: number;
  boxes: Map<string, Box>;
  /** One for each arc, in order. */
  routes: Route[];
}

export const placeKey = (id: string) => `place:${id}`;
export const laneKey = (id: string) => `lane:${id}`;

export function ends(arc: Arc): [source: string, target: string] {
  const [place, lane] = [placeKey(arc.place), laneKey(arc.lane)];
  return arc.direction === "in" ? [place, lane] : [lane, place];
}

/** All that the layout depends on. */
export function shape({ places, lanes, arcs }: Overview): string {
  return JSON.stringify([places.map(({ id }) => id), lanes.map(({ id }) => id), arcs]);
}

export function draw({ places, lanes, arcs }: Overview): Drawing {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: 14, ranksep: 44, edgesep: 18 });
  for (const { id } of places) graph.setNode(placeKey(id), { ...PLACE_WITH_NAME });
  for (const { id } of lanes) graph.setNode(laneKey(id), { ...LANE });
  const edges = arcs.map((arc, index) => {
    const { width, height } = captionSize(arc);
    const edge: EdgeLabel = { width: width && width + CAPTION.runUp, height, labelpos: "c" };
    graph.setEdge(...ends(arc), edge, String(index));
    return { arc, edge };
  });
  layout(graph);

  const box = (key: string, size: typeof LANE) => centred(graph.node(key), size);
  const boxes = new Map([
    ...places.map(({ id }) => [placeKey(id), box(placeKey(id), PLACE)] as const),
    ...lanes.map(({ id }) => [laneKey(id), box(laneKey(id), LANE)] as const),
  ]);
  const routes = edges.map(({ arc, edge }) => ({
    path: route(arc, graph.node(placeKey(arc.place)), graph.node(laneKey(arc.lane)), edge),
    caption: centred(edge, captionSize(arc)),
  }));
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, boxes, routes };
}

function captionSize(arc: Arc) {
  const { length } = arcCaption(arc);
  if (!length) return { width: 0, height: 0 };
  const width = Math.min(length * CAPTION.perCharacter + CAPTION.padding, CAPTION.maxWidth);
  return { width, height: CAPTION.height };
}

function centred({ x = 0, y = 0 }: Partial<Point>, { width, height }: typeof LANE): Box {
  return { x: x - width / 2, y: y - height / 2, width, height };
}

/** A curve through dagre's bends that leaves and meets each node level, on its facing side. */
function route(arc: Arc, place: NodeLabel, lane: NodeLabel, edge: EdgeLabel): string {
  const bends = (edge.points ?? []).slice(1, -1).flatMap((bend) => alongCaption(bend, edge));
  const [source, target] = arc.direction === "in" ? [place, lane] : [lane, place];
  if ((source.x ?? 0) > (target.x ?? 0)) bends.sort((a, b) => b.x - a.x);
  const port = (node: NodeLabel, towards: Point | undefined): Point => {
    const { x = 0, y = 0 } = node;
    const side = Math.sign((towards?.x ?? x) - x);
    // Spread the arcs over the side, so that their heads do not pile up.
    const shift = Math.max(-20, Math.min(20, ((towards?.y ?? y) - y) / 4));
    const reach = node === lane ? LANE.width / 2 : Math.sqrt((PLACE.width / 2) ** 2 - shift ** 2);
    return { x: x + side * (reach + 2), y: y + shift };
  };
  let from = port(source, bends[0]);
  let path = `M${from.x},${from.y}`;
  for (const to of [...bends, port(target, bends.at(-1))]) {
    const middle = (from.x + to.x) / 2;
    path += `C${middle},${from.y} ${middle},${to.y} ${to.x},${to.y}`;
    from = to;
  }
  return path;
}

/** The arc runs level behind its caption. */
function alongCaption(bend: Point, { x, width = 0 }: EdgeLabel): Point[] {
  if (bend.x !== x || !width) return [bend];
  const half = (width - CAPTION.runUp) / 2;
  return [-half, half].map((offset) => ({ x: bend.x + offset, y: bend.y }));
}
