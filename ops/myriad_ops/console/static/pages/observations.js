// A tenant's runs on a real pool, and what they have corrected its plans by.

import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, counted, figure, layoutWords, offBy, seconds } from "../core/format.js";
import { href } from "../core/place.js";
import { bar, legend } from "../ui/bars.js";
import { card, facts, jobLink, named, tenantFilter } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { table } from "../ui/table.js";

const EVERY_MS = 10_000;
const PREDICTED = { label: "Predicted", colour: "series-1" };
const MEASURED = { label: "Measured", colour: "accent" };

export function observationsCard(pool, tenant) {
  const feed = new Feed(() => call("GetObservations", { tenant }), { everyMs: EVERY_MS });
  function render(found) {
    const [runs, [corrections]] = [found.runs, found.corrections].map((all) => all.filter((each) => each.pool === pool));
    return [
      corrections ? describe(corrections) : runs.length > 0 && h("p.note", "Too few runs have been measured to correct plans by."),
      runs.length ? [legend([PREDICTED, MEASURED]), runTable(runs)] : empty("plan", "No runs have been measured", "A training job of this tenant appears here once it reports its steps on this pool."),
    ];
  }
  return card({ title: "Predicted against measured", basis: "measured", aside: tenantFilter({ everyone: false }) }, feed.show(render));
}

/** For the planner's page: what the reader's own plans are corrected by. */
export function correctionsCards() {
  const feed = new Feed(() => call("GetObservations"), { everyMs: EVERY_MS });
  const runs = (pool) => h("a", { href: href(["nodes", pool]) }, "The runs");
  return feed.showIfAny(({ corrections }) => corrections.map((each) => card({ title: `Corrections on ${each.pool}`, basis: "measured", aside: runs(each.pool) }, describe(each))));
}

function runTable(runs) {
  const bars = ({ predicted_s, measured_s }) => {
    const longer = Math.max(predicted_s, measured_s);
    return h(".paired-bars", bar([{ ...PREDICTED, value: predicted_s }], longer), bar([{ ...MEASURED, value: measured_s }], longer));
  };
  const columns = {
    Run: (run) => named(jobLink(run.job_id), `${run.model} · ${count(run.global_batch)} × ${count(run.seq_len)} tokens`),
    Layout: (run) => named(h("code", layoutWords(run.layout)), counted(run.trays.length, "node")),
    "A step": bars,
    ">Predicted": (run) => seconds(run.predicted_s),
    ">Measured": (run) => seconds(run.measured_s),
    ">Off by": (run) => offBy(run.predicted_s, run.measured_s),
  };
  return table(columns, runs);
}

function describe({ runs, is_shared, arithmetic, overhead, communication, range_factor }) {
  const source = is_shared ? "the median of other tenants" : counted(runs, "run");
  const times = (factor) => `× ${figure(factor)}`;
  return [
    h("p.large", `From ${source}, plans on this pool now multiply each part of a simulated step.`),
    facts([["Arithmetic", times(arithmetic)], ["Other work", times(overhead)], ["Communication", times(communication)], ["80% range", `÷ ${figure(range_factor)} to ${times(range_factor)}`]], "inline"),
  ];
}
