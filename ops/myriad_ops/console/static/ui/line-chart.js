// Lines over steps. Positions are percentages, so the chart fits any width with no script.

import { h, svg } from "../core/dom.js";
import { count, figure } from "../core/format.js";
import { legend } from "./bars.js";

const MOST_POINTS = 600;
const HOVER_BANDS = 60;

/**
 * `series` are `{ label, colour, points: [[step, value], …], isDots }`. The first is read on hover.
 * `level` is `{ label, colour, value, low, high }`: a line across the chart, within its range.
 */
export function lineChart(series, { title = series[0].label, level, format = figure } = {}) {
  const every = series.flatMap(({ points }) => points);
  const values = [...every.map(([, value]) => value), ...(level ? [level.low, level.high] : [])];
  const extreme = (numbers, pick) => numbers.reduce((best, number) => pick(best, number), 0);
  const lastStep = extreme(every.map(([step]) => step), Math.max) || 1;
  const yTicks = ticks(extreme(values, Math.min), extreme(values, Math.max));
  const x = (step) => (100 * step) / lastStep;
  const y = (value) => (100 * (yTicks.at(-1) - value)) / (yTicks.at(-1) - yTicks[0]);
  const dot = ([step, value]) => svg("circle", { cx: `${x(step)}%`, cy: `${y(value)}%`, r: 4 });
  const across = (kind, value) => svg(`line.${kind}`, { x2: "100%", y1: `${y(value)}%`, y2: `${y(value)}%` });
  const coloured = (colour, ...content) => svg("g", { style: { color: `var(--${colour})` } }, content);

  const grid = yTicks.map((value) => [across("grid", value), svg("text", { x: -10, y: `${y(value)}%`, dy: 4, "text-anchor": "end" }, format(value))]);
  const steps = ticks(0, lastStep)
    .filter((step) => step <= lastStep && Number.isInteger(step))
    .map((step) => svg("text", { x: `${x(step)}%`, y: "100%", dy: 20, "text-anchor": "middle" }, step ? count(step) : "Step 0"));
  const range = level && coloured(level.colour, svg("rect.range", { y: `${y(level.high)}%`, width: "100%", height: `${y(level.low) - y(level.high)}%` }), across("level", level.value));
  const lines = series.map(({ points, colour, isDots }) => {
    const corners = thinned(points, MOST_POINTS).map(([step, value]) => `${x(step).toFixed(2)},${y(value).toFixed(2)}`);
    const line = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, svg("polyline", { points: corners.join(" ") }));
    return coloured(colour, isDots || points.length < 2 ? thinned(points, MOST_POINTS).map(dot) : line);
  });
  const bands = thinned(series[0].points, HOVER_BANDS).map(([step, value], _, all) => {
    const [at, width] = [`${x(step)}%`, 100 / Math.max(all.length - 1, 1)];
    const [left, right] = [Math.max(x(step) - width / 2, 0), Math.min(x(step) + width / 2, 100)];
    return svg(
      "g.band",
      svg("rect", { x: `${left}%`, width: `${right - left}%`, height: "100%" }),
      svg("line", { x1: at, x2: at, y2: "100%" }),
      dot([step, value]),
      svg("text", { x: at, y: -8, "text-anchor": x(step) > 50 ? "end" : "start" }, `Step ${count(step)}: ${format(value)}`),
    );
  });
  const label = `${title} by step, from ${format(series[0].points[0][1])} to ${format(series[0].points.at(-1)[1])}`;
  return h("figure.chart", svg("svg", { role: "img", "aria-label": label }, grid, steps, range, lines, bands), legend([...series, level].filter(Boolean)));
}

/** Round numbers from `least` to `most`, or just past them. 0 lies between the two. */
function ticks(least, most) {
  const span = most - least > 1e-300 ? most - least : (most = 1);
  const unit = 10 ** Math.floor(Math.log10(span / 5));
  const stride = unit * ([1, 2, 5].find((multiple) => multiple * unit >= span / 5) ?? 10);
  const first = Math.floor(least / stride);
  return Array.from({ length: Math.ceil(most / stride) - first + 1 }, (_, index) => (first + index) * stride);
}

/** Keeps the highest of each stretch, since a spike is what one looks for in a loss. */
function thinned(points, most) {
  const size = Math.ceil(points.length / most);
  return Array.from({ length: Math.ceil(points.length / size) }, (_, index) =>
    points.slice(index * size, (index + 1) * size).reduce((best, point) => (point[1] > best[1] ? point : best)),
  );
}
