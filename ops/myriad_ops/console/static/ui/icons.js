// Line icons on a grid of 20.

import { svg } from "../core/dom.js";

const PATHS = {
  overview: "M3 3h6v6H3zM11 3h6v6h-6zM3 11h6v6H3zM11 11h6v6h-6z",
  jobs: "M3 5h14M3 10h10M3 15h6",
  nodes: "M3 3.5h14V9H3zM3 11h14v5.5H3zM6 6.2v.1M6 13.7v.1",
  usage: "M5 2.5h10v15l-2.5-1.5-2.5 1.5L7.5 16 5 17.5zM8 7h4M8 10.5h4",
  people: "M8 9a3 3 0 1 0 0-6 3 3 0 0 0 0 6zM2.5 17a5.5 5 0 0 1 11 0M14 3.5a3 3 0 0 1 0 5M15.5 12.5c1.3.9 2 2.5 2 4.5",
  alarms: "M5 8a5 5 0 0 1 10 0c0 4 1.5 6 1.5 6h-13S5 12 5 8zM8.5 17h3",
  plan: "M3 17h14M5.5 14v-4M10 14V4M14.5 14V7",
  models: "M10 2.5l6.5 3.5v8L10 17.5 3.5 14V6zM3.5 6l6.5 3.7L16.5 6M10 9.7v7.8",
  knowledge: "M10 5C8 3.5 5 3.5 2.5 4v11.5c2.5-.5 5.5-.5 7.5 1 2-1.5 5-1.5 7.5-1V4C15 3.5 12 3.5 10 5zv11.5",
  apps: "M2.5 3h6v5h-6zM11.5 12h6v5h-6zM5.5 8v4.5a2 2 0 0 0 2 2h4",
  access: "M10 2.5l6 2v5c0 4-2.5 6.5-6 8-3.5-1.5-6-4-6-8v-5zM7.5 10l1.8 1.8L12.7 8",
  folder: "M2.5 4.5h5l2 2h8v9h-15z",
  file: "M5 2.5h6l4 4v11H5zM11 2.5v4h4",
  theme: "M16.5 12A7 7 0 1 1 8 3.5a6 6 0 0 0 8.5 8.5z",
  leave: "M8 3.5H4v13h4M8.5 10H17M14 7l3 3-3 3",
  close: "M5 5l10 10M15 5L5 15",
  check: "M10 17.5a7.5 7.5 0 1 0 0-15 7.5 7.5 0 0 0 0 15zM7 10l2 2 4-4",
  warning: "M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.2v.1",
};

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
