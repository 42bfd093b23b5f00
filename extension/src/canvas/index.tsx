import type { Render } from "@anywidget/types";
import { createRoot } from "react-dom/client";
import { Canvas, type CanvasState } from "./canvas";
import "@xyflow/react/dist/style.css";
import "./canvas.css";

const KERNEL_GONE = "The kernel has restarted. Run this cell again for a live picture.";

// React's ids name the arrowheads, and must differ between the canvases on one page.
const uniquePrefix = () => `wb${Math.random().toString(36).slice(2)}`;

const render: Render<CanvasState> = ({ model, el }) => {
  const root = createRoot(el, { identifierPrefix: uniquePrefix() });
  const show = (problem: string) =>
    root.render(<Canvas overview={model.get("overview")} problem={problem} />);
  const update = () => show(model.get("problem"));
  const listeners = Object.entries({
    "change:overview": update,
    "change:problem": update,
    comm_live_update: () => show(KERNEL_GONE),
  });
  for (const [event, listener] of listeners) model.on(event, listener);
  update();
  return () => {
    for (const [event, listener] of listeners) model.off(event, listener);
    root.unmount();
  };
};

export default { render };
