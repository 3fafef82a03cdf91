import { h, prose } from "../core/dom.js";
import { bytes, count, duration, estimate, money, percent, seconds, sentence } from "../core/format.js";
import { bar, legend } from "../ui/bars.js";
import { copyable } from "../ui/copyable.js";
import { card, facts, named } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { isServing, layoutsOf, planDetails, stepParts } from "./plan-details.js";

export function planResults({ plans, refusals, explanation, megatron, job_file, verdict, warnings, prices, assumptions, is_by_cost }) {
  const refused = facts(refusals.map(({ pool, message, suggestion }) => [pool, named(sentence(message), suggestion && prose(suggestion))]));
  if (!plans.length) return card({ title: "It cannot run", basis: "estimated" }, refused);
  const [best] = plans;
  return [
    card({ title: "The answer", basis: "estimated" }, h("p.large", verdict[0]), notes([...verdict.slice(1), ...warnings])),
    card({ title: `Plans, ${is_by_cost ? "cheapest" : "fastest"} first`, basis: "estimated", aside: legend(stepParts(best)) }, ranking(plans), explanation && h("p.note", explanation)),
    h(".pair", card({ title: "Plan 1", basis: "estimated" }, planDetails(best)), card({ title: "To run it" }, howToRun(job_file, megatron))),
    refusals.length > 0 && card({ title: "Where it cannot run" }, refused),
    card({ title: "Prices and assumptions" }, facts(prices.map(([pool, price, source]) => [pool, named(`${price} a chip-hour`, source)])), notes(assumptions)),
  ];
}

const notes = (lines) => lines.map((line) => h("p.note", prose(line)));
const rounded = (dollars) => money(dollars && Number(dollars.toPrecision(3)));
const length = (days) => duration(days * 86400);

function ranged(plan, name, format) {
  if (plan[name] == null) return money(null);
  return named(format(plan[name]), `${format(plan[`${name}_low`])} to ${format(plan[`${name}_high`])}`);
}

function ranking(plans) {
  const longestS = Math.max(...plans.map((plan) => plan.step_s));
  const serves = isServing(plans[0]);
  const columns = {
    "#": (plan, index) => index + 1,
    Layout: (plan) => named(layoutsOf(plan), `${count(plan.chips)} × ${plan.pools.join(" + ")} · ${plan.basis}`),
    [serves ? "Each token" : "Step"]: (plan) => h(".meter.wide", bar(stepParts(plan), longestS), h("span", seconds(plan.step_s))),
    ">First token": serves && ((plan) => seconds(plan.ttft_ms / 1000)),
    ">At once": serves && ((plan) => count(plan.concurrency)),
    ">Tokens/s": (plan) => estimate(plan.tokens_per_s),
    ">MFU": !serves && ((plan) => percent(plan.mfu, 1)),
    ">Memory": (plan) => bytes(plan.memory_bytes),
    ">Time": !serves && ((plan) => ranged(plan, "days", length)),
    [serves ? ">Per million tokens" : ">Cost"]: (plan) => (serves ? money(plan.cost_per_million_tokens) : ranged(plan, "cost", rounded)),
  };
  return table(columns, plans);
}

function howToRun({ plan, text, obstacles }, megatron) {
  return [
    !text && h("p.large", "It cannot run on this cluster, so there is no job.yaml."),
    plan > 1 && h("p.large", `Plan ${plan} is the best that can run on this cluster.`),
    (!text || plan > 1) && obstacles.map((obstacle) => h("p.note", prose(obstacle))),
    text && copyable("job.yaml", text),
    megatron && h("details", h("summary", "Megatron-LM flags for plan 1"), copyable("flags", megatron.flags.join(" \\\n")), notes([...variables(megatron.environment), ...megatron.notes])),
  ];
}

const variables = (environment) => Object.entries(environment).map(([name, value]) => `Set \`${name}=${value}\`.`);
