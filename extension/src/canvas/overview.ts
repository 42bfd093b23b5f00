/** What the `model.overview` operation returns. */
export interface Overview {
  name: string;
  paused: boolean;
  places: Place[];
  lanes: Lane[];
  arcs: Arc[];
}

/** The layout depends on order, and a model must look the same however it lists its parts. */
export function ordered(overview: Overview): Overview {
  return {
    ...overview,
    places: overview.places.toSorted((a, b) => compare(a.id, b.id)),
    lanes: overview.lanes.toSorted((a, b) => compare(a.id, b.id)),
    arcs: overview.arcs.toSorted((a, b) => compare(a.lane, b.lane)),
  };
}

const { compare } = new Intl.Collator("en", { numeric: true });

export interface Place {
  id: string;
  label: string | null;
  count: number;
}

export interface Lane {
  id: string;
  label: string | null;
  kind: string;
  version: number;
  state: "stopped" | "paused" | "idle" | "running" | "blocked" | "failing";
  note: string;
  in_flight: number;
  parked: number;
  fires: number;
  /** Null when the price is unknown. */
  cost_usd: number | null;
  llm: string;
  schedule: string | null;
  relation: string | null;
}

export interface Arc {
  lane: string;
  place: string;
  direction: "in" | "out";
  style: "consume" | "read" | "absent" | "emit" | "error" | "link";
  label: string;
  capacity: number | null;
}
