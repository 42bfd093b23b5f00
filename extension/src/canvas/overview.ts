/** What the `model.overview` operation returns. */
export interface Overview {
  name: string;
  paused: boolean;
  places: Place[];
  lanes: Lane[];
  arcs: Arc[];
}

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
