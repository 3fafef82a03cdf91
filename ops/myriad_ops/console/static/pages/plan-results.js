import { h, prose } from "../core/dom.js";
import { bytes, count, duration, energy, money, percent, seconds, sentence } from "../core/format.js";
import { bar, legend } from "../ui/bars.js";
import { card, facts, named } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { isServing, layoutsOf, planDetails, stepParts } from "./plan-details.js";

export function planResults({ plans, refusals, explanation, megatron }, { job, systems }) {
  const refused = facts(refusals.map(({ pool, message, suggestion }) => [pool, named(sentence(message), suggestion && prose(suggestion))]));
  if (!plans.length) return card({ title: "It cannot run", basis: "estimated" }, refused);
  const [best] = plans;
  return [
    card({ title: "Plans, fastest first", basis: "estimated", aside: legend(stepParts(best)) }, ranking(plans), explanation && h("p.note", explanation)),
    h(
      ".pair",
      card({ title: "Plan 1", basis: "estimated" }, planDetails(best)),
      card(
        { title: "To run it" },
        h("h3", "job.yaml"),
        h("pre.code", jobFile({ ...job, pool: systems.length ? undefined : best.pools[0] }, best.layout)),
        megatron && [h("details", h("summary", "Megatron-LM flags"), h("pre.code", megatron.flags.join(" \\\n")), megatron.notes.map((note) => h("p.note", note)))],
      ),
    ),
    refusals.length > 0 && card({ title: "Where it cannot run" }, refused),
  ];
}

function ranking(plans) {
  const longestS = Math.max(...plans.map((plan) => plan.step_s));
  const serves = isServing(plans[0]);
  const columns = {
    "#": (plan, index) => index + 1,
    Layout: (plan) => named(layoutsOf(plan), `${plan.pools.join(" + ")} · ${plan.basis}`),
    [serves ? "Each token" : "Step"]: (plan) => h(".meter.wide", bar(stepParts(plan), longestS), h("span", seconds(plan.step_s))),
    ">First token": serves && ((plan) => seconds(plan.ttft_ms / 1000)),
    ">At once": serves && ((plan) => count(plan.concurrency)),
    ">Tokens/s": (plan) => count(plan.tokens_per_s),
    ">MFU": !serves && ((plan) => percent(plan.mfu, 1)),
    ">Memory": (plan) => bytes(plan.memory_bytes),
    ">Time": !serves && ((plan) => duration(plan.days && plan.days * 86400)),
    ">Energy": !serves && ((plan) => energy(plan.energy_kwh)),
    [serves ? ">A million tokens" : ">Cost"]: (plan) => money(serves ? plan.cost_per_million_tokens : plan.cost),
  };
  return table(columns, plans);
}

function jobFile(job, layout) {
  const scalar = (value) => (/^[\w.@-]+$/.test(value) ? value : JSON.stringify(value));
  const pairs = (fields) => Object.entries(fields).filter(([, value]) => value != null).map(([key, value]) => `${key}: ${scalar(value)}`);
  return [...pairs(job), "layout:", ...pairs(layout).map((line) => `  ${line}`)].join("\n");
}
