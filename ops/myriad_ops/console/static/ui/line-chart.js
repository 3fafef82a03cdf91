// Lines over steps. Positions are percentages, so the chart fits any width with no script.

import { h, svg } from "../core/dom.js";
import { count, figure } from "../core/format.js";
import { legend } from "./bars.js";

const MOST_POINTS = 600;
const HOVER_BANDS = 60;

/** `series` are `{ label, colour, points: [[step, value], …], isDots }`. The first is read on hover. */
export function lineChart(series) {
  const every = series.flatMap(({ points }) => points);
  const largest = (index) => every.reduce((most, point) => Math.max(most, point[index]), 0) || 1;
  const [lastStep, yTicks] = [largest(0), ticks(largest(1))];
  const x = (step) => (100 * step) / lastStep;
  const y = (value) => 100 - (100 * value) / yTicks.at(-1);
  const dot = ([step, value]) => svg("circle", { cx: `${x(step)}%`, cy: `${y(value)}%`, r: 4 });

  const grid = yTicks.map((value) => [
    svg("line.grid", { x2: "100%", y1: `${y(value)}%`, y2: `${y(value)}%` }),
    svg("text", { x: -10, y: `${y(value)}%`, dy: 4, "text-anchor": "end" }, figure(value)),
  ]);
  const steps = ticks(lastStep)
    .filter((step) => step <= lastStep && Number.isInteger(step))
    .map((step) => svg("text", { x: `${x(step)}%`, y: "100%", dy: 20, "text-anchor": "middle" }, step ? count(step) : "Step 0"));
  const lines = series.map(({ points, colour, isDots }) => {
    const corners = thinned(points, MOST_POINTS).map(([step, value]) => `${x(step).toFixed(2)},${y(value).toFixed(2)}`);
    const line = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, svg("polyline", { points: corners.join(" ") }));
    return svg("g", { style: { color: `var(--${colour})` } }, isDots || points.length < 2 ? points.map(dot) : line);
  });
  const bands = thinned(series[0].points, HOVER_BANDS).map(([step, value], _, all) => {
    const [at, width] = [`${x(step)}%`, 100 / Math.max(all.length - 1, 1)];
    return svg(
      "g.band",
      svg("rect", { x: `${x(step) - width / 2}%`, width: `${width}%`, height: "100%" }),
      svg("line", { x1: at, x2: at, y2: "100%" }),
      dot([step, value]),
      svg("text", { x: at, y: -8, "text-anchor": x(step) > 50 ? "end" : "start" }, `Step ${count(step)}: ${figure(value)}`),
    );
  });
  const label = `${series[0].label} by step, from ${figure(series[0].points[0][1])} to ${figure(series[0].points.at(-1)[1])}`;
  return h("figure.chart", svg("svg", { role: "img", "aria-label": label }, grid, steps, lines, bands), legend(series));
}

/** Round numbers from 0 to `most` or just past it. */
function ticks(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 5));
  const stride = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= most / 5);
  return Array.from({ length: Math.ceil(most / stride) + 1 }, (_, index) => index * stride);
}

/** Keeps the highest of each stretch, since a spike is what one looks for in a loss. */
function thinned(points, most) {
  const size = Math.ceil(points.length / most);
  return Array.from({ length: Math.ceil(points.length / size) }, (_, index) =>
    points.slice(index * size, (index + 1) * size).reduce((best, point) => (point[1] > best[1] ? point : best)),
  );
}
