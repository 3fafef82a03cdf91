// One plan: where its time goes, and what it takes. For a job's page and for the planner's.

import { h } from "../core/dom.js";
import { bytes, counted, energy, estimate, layoutWords, percent, seconds } from "../core/format.js";
import { breakdown } from "../ui/bars.js";
import { facts } from "../ui/parts.js";

const BASES = {
  observed: "Observed: corrected by real jobs on this pool",
  calibrated: "Calibrated: fitted to published measurements",
  extrapolated: "Extrapolated: no measured run is like this one",
  datasheet: "Datasheet: rests on datasheets and guesses",
};

export const isServing = (plan) => plan.tpot_ms != null;

export function stepParts(plan) {
  return [
    { label: "Compute", value: plan.compute_s, colour: "series-0" },
    { label: "Communication", value: plan.communication_s, colour: "series-1" },
    { label: "Pipeline bubble", value: plan.bubble_s, colour: "series-2" },
  ];
}

function stageLayout({ role, replicas, layout, attention_dp: groups }) {
  return h("code.line", role !== "both" && `${role}: ${replicas} × `, layoutWords(layout), groups > 1 && ` adp${groups}`);
}

export function layoutsOf(plan) {
  if (plan.stages?.length) return plan.stages.map(stageLayout);
  return plan.shares.map((share) => h("code.line", plan.shares.length > 1 && `${share.pool}: `, layoutWords(share.layout ?? plan.layout)));
}

/** `nowS` is a running job's step, which others' traffic or a fault may have lengthened. */
export function planDetails(plan, { nowS = plan.step_s, runnerUp } = {}) {
  const slowed = nowS > 1.001 * plan.step_s && { label: "Shared uplinks or faults", value: nowS - plan.step_s, colour: "series-4" };
  const range = ` estimated at ${seconds(plan.step_s_low)} to ${seconds(plan.step_s_high)}, an 80% range`;
  return [
    h("p.large", h("b", seconds(nowS)), h("small", range)),
    breakdown([...stepParts(plan), slowed].filter(Boolean), seconds),
    facts([
      ["Layout", layoutsOf(plan)],
      ["Spread", `${counted(plan.domains, "domain")}, ${counted(plan.pods, "pod")}`],
      [isServing(plan) ? "Tokens/s a replica" : "Tokens/s", estimate((plan.tokens_per_s * plan.step_s) / nowS)],
      isServing(plan) ? ["First token", seconds(plan.ttft_ms / 1000)] : ["MFU", percent((plan.mfu * plan.step_s) / nowS, 1)],
      ["Memory per chip", `${bytes(plan.memory_bytes)} of ${bytes(plan.memory_capacity_bytes)}`],
      ["Energy in all", plan.energy_kwh && energy(plan.energy_kwh)],
      ["Warning", plan.warnings?.join(" ")],
      ["Runner-up", runnerUp && [layoutsOf(runnerUp), `${seconds(runnerUp.step_s)} on ${runnerUp.pools.join(" + ")}`]],
      ["Basis", BASES[plan.basis]],
    ]),
  ];
}
