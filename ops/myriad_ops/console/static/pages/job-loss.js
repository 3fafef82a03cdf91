// A real job's loss. A simulated job has none, and none is made up for it.

import { call } from "../core/api.js";
import { Feed } from "../core/feed.js";
import { metric, percent, words } from "../core/format.js";
import { lineChart } from "../ui/line-chart.js";
import { card, facts } from "../ui/parts.js";

const PAGES_AT_A_TIME = 25;
const SERIES = [
  { name: "loss", label: "Training loss", colour: "accent" },
  { name: "eval_loss", label: "Loss on held-out rows", colour: "series-1", isDots: true },
];

export function lossCard(id, isOver) {
  const feed = new Feed((before) => load(id, isOver(), before), { isFinal: ({ isWhole }) => isWhole });
  return feed.showIfAny(({ steps }) => {
    const pointsOf = (name) => steps.filter(({ values }) => values[name] != null).map(({ step, values }) => [step, values[name]]);
    const series = SERIES.map((each) => ({ ...each, points: pointsOf(each.name) })).filter(({ points }) => points.length);
    const latest = Object.entries(Object.assign({}, ...steps.slice(-5000).map(({ values }) => values))).sort();
    const shown = latest.map(([name, value]) => [words(name), name.startsWith("accuracy") && value <= 1 ? percent(value, 1) : metric(value)]);
    if (!series.length) return shown.length > 0 && card({ title: "Latest figures", basis: "measured" }, facts(shown, "inline"));
    return card({ title: "Loss", basis: "measured" }, lineChart(series), facts(shown, "inline"));
  });
}

/** Reads on from the last page, which may have grown. If it is gone, the job has rolled back. */
async function load(id, wasOver, { settled = [], token = "" } = {}) {
  for (let pages = 1; ; pages++) {
    const { steps, next_page_token } = await call("ListJobMetrics", { id, page_size: 200, page_token: token });
    if (token && !steps.length) return load(id, wasOver);
    if (!next_page_token || pages === PAGES_AT_A_TIME) {
      return { settled, token, steps: [...settled, ...steps], isWhole: wasOver && !next_page_token };
    }
    [settled, token] = [[...settled, ...steps], next_page_token];
  }
}
