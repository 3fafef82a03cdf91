// A real job's measured step times, beside what was predicted.

import { h } from "../core/dom.js";
import { count, date, duration, elapsed, offBy, seconds } from "../core/format.js";
import { href } from "../core/place.js";
import { lineChart } from "../ui/line-chart.js";
import { card, facts, tile } from "../ui/parts.js";

const OVERDUE_AFTER_S = 5;
const ON_SIMULATED_CHIPS = "Its plan is for simulated chips, which do none of its work, so the two are not compared.";

const isOnSimulatedChips = (job) => job.placement.some(({ tray }) => /\/tray-\d+$/.test(tray));

export function stepTiles(job) {
  const predicted = job.plan && `${seconds(job.plan.step_s)} predicted${isOnSimulatedChips(job) ? " for the simulated chips" : ""}`;
  return [
    job.measured_step_s !== undefined && tile("Measured step", seconds(job.measured_step_s), predicted ?? "In real time"),
    job.expected_end_unix_s !== undefined && endTile(job.expected_end_unix_s),
  ];
}

function endTile(unixS) {
  const leftS = unixS - Date.now() / 1000;
  if (leftS < -OVERDUE_AFTER_S) return tile("Overdue by", elapsed(-leftS), `At its pace it would have ended on ${date(unixS)}`);
  return tile("Ends in", duration(Math.max(leftS, 1)), `${date(unixS)}, if it keeps its pace`);
}

export function slowCard({ slow_reason }) {
  return slow_reason && card({ title: "A slow node", basis: "measured" }, h("p.large", slow_reason));
}

/** Each point is the median of the steps before it. The prediction is that of the latest start. */
export function paceCard(job, { step_curve, total_steps }) {
  if (!step_curve.length || job.measured_step_s === undefined) return null;
  const plan = !isOnSimulatedChips(job) && job.plan;
  const level = plan && { label: "Predicted, with its 80% range", colour: "series-1", value: plan.step_s, low: plan.step_s_low, high: plan.step_s_high };
  const chart = lineChart([{ label: "Usual step, as measured", colour: "accent", points: step_curve }], { level, format: seconds });
  const whole = (stepS) => total_steps && duration(total_steps * stepS);
  const compared = plan && [
    ["Predicted", seconds(plan.step_s)],
    ["Measured", seconds(job.measured_step_s)],
    ["Off by", offBy(plan.step_s, job.measured_step_s)],
    [`${count(total_steps)} steps, as predicted`, whole(plan.step_s)],
    ["At its pace", whole(job.measured_step_s)],
  ];
  const aside = plan && h("a", { href: href(["nodes", plan.pools[0]], { tenant: job.tenant }) }, `Other runs on ${plan.pools[0]}`);
  return card({ title: plan ? "Predicted against measured" : "Step times", basis: "measured", aside }, chart, compared ? facts(compared, "inline") : job.plan && h("p.note", ON_SIMULATED_CHIPS));
}
