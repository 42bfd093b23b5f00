import { LabIcon } from "@jupyterlab/ui-components";

/** A lane between three places. JupyterLab themes whatever has the class `jp-icon3`. */
function netIcon(name: string, paint: string): LabIcon {
  const svgstr = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24">
    <g ${paint} fill-rule="evenodd">
      <circle cx="3.6" cy="12" r="3.1"/>
      <rect x="10" y="5.5" width="3.6" height="13" rx="1"/>
      <path d="M6 11.3h5v1.4H6zM13 9.2l4.6-3 .8 1.2-4.6 3zM13 14.8l4.6 3 .8-1.2-4.6-3z"/>
      <path d="M20.2 2a3.3 3.3 0 1 0 .01 0zm0 1.5a1.8 1.8 0 1 0 .01 0z"/>
      <path d="M20.2 15.4a3.3 3.3 0 1 0 .01 0zm0 1.5a1.8 1.8 0 1 0 .01 0z"/>
    </g>
  </svg>`;
  return new LabIcon({ name: `net-workbench:${name}`, svgstr });
}

export const sidebarIcon = netIcon("sidebar", 'class="jp-icon3" fill="#616161"');
export const modelIcon = netIcon("model", 'fill="#3b82f6"');
export const tutorialIcon = netIcon("tutorial", 'fill="#8b5cf6"');
