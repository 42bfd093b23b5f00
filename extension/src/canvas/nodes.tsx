import { Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { cost, counted, number, short } from "./format";
import type { Lane, Place } from "./overview";

export type PlaceNode = Node<{ place: Place }, "place">;
export type LaneNode = Node<{ lane: Lane }, "lane">;

const MOCK = "mock:";

/** React Flow draws an edge only between handles. */
function Handles() {
  return (
    <>
      <Handle type="target" position={Position.Left} isConnectable={false} />
      <Handle type="source" position={Position.Right} isConnectable={false} />
    </>
  );
}

export function PlaceView({ data: { place } }: NodeProps<PlaceNode>) {
  return (
    <div
      className="wb-place"
      data-place={place.id}
      data-empty={place.count === 0}
      title={`${place.id}: ${counted(place.count, "token")}`}
    >
      <span className="wb-count" data-long={place.count >= 1000}>
        {short(place.count)}
      </span>
      <span className="wb-place-name wb-clip">{place.label || place.id}</span>
      <Handles />
    </div>
  );
}

export function LaneView({ data: { lane } }: NodeProps<LaneNode>) {
  const facts = [lane.id, lane.llm, lane.schedule, lane.note].filter(Boolean).join("\n");
  return (
    <div className="wb-lane" data-lane={lane.id} data-kind={lane.kind} title={facts}>
      <div className="wb-row">
        <span className="wb-lane-name wb-clip">{lane.label || lane.id}</span>
        <span className="wb-version">v{lane.version}</span>
      </div>
      <div className="wb-row">
        <span className="wb-tag wb-kind">{lane.kind}</span>
        {lane.llm.startsWith(MOCK) && <span className="wb-tag wb-mock">mock</span>}
        <span className="wb-clip">{detail(lane)}</span>
      </div>
      {lane.kind !== "link" && <Activity lane={lane} />}
      <Handles />
    </div>
  );
}

function detail({ llm, schedule, relation }: Lane): string {
  const llmName = llm.startsWith(MOCK) ? llm.slice(MOCK.length) : llm;
  return [relation, llmName, schedule].filter(Boolean).join(" · ");
}

function Activity({ lane }: { lane: Lane }) {
  return (
    <div className="wb-row wb-activity">
      <span className="wb-state" data-state={lane.state}>
        {lane.state}
        {lane.in_flight > 0 && ` ${number(lane.in_flight)}`}
      </span>
      <span className="wb-clip">
        {short(lane.fires)} {lane.fires === 1 ? "fire" : "fires"}
      </span>
      {lane.cost_usd !== 0 && <span className="wb-pin wb-cost">{cost(lane.cost_usd)}</span>}
      {lane.parked > 0 && <span className="wb-pin wb-parked">{number(lane.parked)} parked</span>}
    </div>
  );
}
