import type { Render } from "@anywidget/types";
import { createRoot } from "react-dom/client";
import { Canvas, type CanvasState } from "./canvas";
import "@xyflow/react/dist/style.css";
import "./canvas.css";

// React's ids name the arrowheads, and must differ between the canvases on one page.
const uniquePrefix = () => `wb${Math.random().toString(36).slice(2)}`;

const render: Render<CanvasState> = ({ model, el }) => {
  const root = createRoot(el, { identifierPrefix: uniquePrefix() });
  const update = () =>
    root.render(
      <Canvas
        overview={model.get("overview")}
        net={model.get("net")}
        problem={model.get("problem")}
      />,
    );
  model.on("change:overview", update);
  model.on("change:problem", update);
  update();
  return () => {
    model.off("change:overview", update);
    model.off("change:problem", update);
    root.unmount();
  };
};

export default { render };
