import { counted } from "./format";
import { Net } from "./net";
import { type Overview, ordered } from "./overview";

export interface CanvasState {
  overview: Overview;
  /** Why the picture is no longer live, if it is not. */
  problem: string;
}

export function Canvas({ overview, problem }: CanvasState) {
  const { name, paused, places, lanes } = overview;
  const tokens = places.reduce((sum, { count }) => sum + count, 0);
  const status = problem ? "offline" : paused ? "paused" : "live";
  const notes = lanes.filter(({ note }) => note);
  return (
    <div className="wb-canvas" data-status={status}>
      <div className="wb-header">
        <span className="wb-title wb-clip">{name}</span>
        <span className="wb-summary wb-clip">
          {counted(places.length, "place")} · {counted(lanes.length, "lane")} ·{" "}
          {counted(tokens, "token")}
        </span>
        <span className="wb-state" data-state={status}>
          {status}
        </span>
      </div>
      {places.length + lanes.length > 0 ? <Net overview={ordered(overview)} /> : <Empty />}
      {(problem || notes.length > 0) && (
        <ul className="wb-notes">
          {problem && <li>{problem}</li>}
          {notes.map((lane) => (
            <li key={lane.id}>
              <b className="wb-state" data-state={lane.state}>
                {lane.label || lane.id}
              </b>{" "}
              {lane.note}
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}

function Empty() {
  return (
    <div className="wb-empty">
      <svg viewBox="0 0 220 44" width="220" height="44" aria-hidden="true">
        <circle cx="22" cy="22" r="19" />
        <path d="M46 22h28M146 22h28" />
        <rect x="79" y="5" width="62" height="34" rx="8" />
        <circle cx="198" cy="22" r="19" />
      </svg>
      <p>Add a lane, and it appears here as you work.</p>
      <code>m.lane("first", reads="inbox", writes="done")</code>
    </div>
  );
}
