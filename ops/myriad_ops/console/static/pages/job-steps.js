// Measured step times beside predicted ones: for one real job, and for a tenant's runs.

import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, counted, date, duration, figure, layoutWords, percent, seconds } from "../core/format.js";
import { bar, legend } from "../ui/bars.js";
import { card, jobLink, named, tile } from "../ui/parts.js";
import { table } from "../ui/table.js";

const EVERY_MS = 10_000;
const MOST_RUNS_SHOWN = 12;
const PREDICTED = { label: "Predicted", colour: "series-1" };
const MEASURED = { label: "Measured", colour: "accent" };

export const isOnSimulatedChips = (job) => job.placement.some(({ tray }) => /\/tray-\d+$/.test(tray));

export function stepTiles(job) {
  const predicted = job.plan && `${seconds(job.plan.step_s)} predicted${isOnSimulatedChips(job) ? " for the simulated chips" : ""}`;
  const leftS = job.expected_end_unix_s - Date.now() / 1000;
  return [
    job.measured_step_s !== undefined && tile("Measured step", seconds(job.measured_step_s), predicted ?? "In real time"),
    job.expected_end_unix_s !== undefined && tile("Ends in", leftS < 1 ? "A moment" : duration(leftS), `${date(job.expected_end_unix_s)}, if it keeps its pace`),
  ];
}

export function slowCard({ slow_reason }) {
  return slow_reason && card({ title: "A slow node", basis: "measured" }, h("p.large", slow_reason));
}

export function observationsCard(tenant) {
  const feed = new Feed(() => call("GetObservations", { tenant }), { everyMs: EVERY_MS });
  return feed.showIfAny(({ runs, corrections }) => {
    if (!runs.length && !corrections.length) return null;
    const notes = corrections.map((each) => h("p.note", describe(each)));
    return card({ title: "Predicted against measured", basis: "measured", aside: legend([PREDICTED, MEASURED]) }, runs.length > 0 && runTable(runs.slice(0, MOST_RUNS_SHOWN)), notes);
  });
}

function runTable(runs) {
  const bars = ({ predicted_s, measured_s }) => {
    const longer = Math.max(predicted_s, measured_s);
    return h(".paired-bars", bar([{ ...PREDICTED, value: predicted_s }], longer), bar([{ ...MEASURED, value: measured_s }], longer));
  };
  const columns = {
    Run: (run) => named(jobLink(run.job_id), `${run.model} · ${count(run.global_batch)} × ${count(run.seq_len)} tokens`),
    Layout: (run) => named(h("code", layoutWords(run.layout)), `${run.pool}, ${counted(run.trays.length, "node")}`),
    "A step": bars,
    ">Predicted": (run) => seconds(run.predicted_s),
    ">Measured": (run) => seconds(run.measured_s),
    ">Off by": ({ predicted_s, measured_s }) => `${predicted_s > measured_s ? "+" : ""}${percent(predicted_s / measured_s - 1)}`,
  };
  return table(columns, runs);
}

function describe({ pool, runs, is_shared, arithmetic, overhead, communication }) {
  const source = is_shared ? "the median of other tenants" : counted(runs, "run");
  return `From ${source}, plans on ${pool} now take ${figure(arithmetic)} times as long for arithmetic, ${figure(overhead)} for other work and ${figure(communication)} for communication.`;
}
