// A run's steps over time. Each opens to show what went in and what came out.

import { h, prose } from "../core/dom.js";
import { count, duration, money, percent, readable } from "../core/format.js";
import { status } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { tokensInWords, tokensOf, tookS } from "./apps.js";

const CUT_OFF_BY = { length: "its length limit", content_filter: "its provider's content filter" };
const ESTIMATED = "Its tokens are estimated from the length of the text, since the model has not reported them.";

export function trace(run) {
  if (!run.steps.length) return empty("apps", "No step has started");
  const lastS = Math.max(...run.steps.map((step) => step.end_unix_s ?? step.start_unix_s));
  const endS = run.end_unix_s ?? lastS + (lastS - run.start_unix_s) / 5 + 0.001;
  const share = (unixS) => (unixS - run.start_unix_s) / (endS - run.start_unix_s || 1);
  const row = ({ step, name, depth }) => {
    const [from, to] = [share(step.start_unix_s), share(step.end_unix_s ?? endS)];
    const summary = h(
      "summary",
      h("span", { style: { paddingLeft: `${1.4 * depth}em` } }, h("b", name), h("small", ` ${step.type}`)),
      h("span", step.cut_off && step.state === "succeeded" ? status("warning", "Cut off") : status(step.state)),
      h("span.lane", h(`i.${step.state}`, { style: { left: percent(from, 2), width: percent(to - from, 2) } })),
      [duration(step.state === "skipped" ? null : tookS(step)), tokensOf(step) ? tokensInWords(step) : count(null), money(step.usage?.cost)].map((text) => h("span.number", text)),
    );
    return h("details", { "data-key": step.path }, summary, workings(step));
  };
  const head = h("header", h("span", "Step"), h("span", "State"), h("span"), ["Time", "Tokens", "Cost"].map((name) => h("span.number", name)));
  return h(".scroll", h(".trace", head, nested(run.steps).map(row)));
}

export const cutOffNotice = (cause) => `Cut off: the model's reply was ended by ${CUT_OFF_BY[cause]}, so this may be incomplete.`;

function workings({ reason, attempts, input, output, cut_off, usage_estimated }) {
  const said = [reason, cut_off && cutOffNotice(cut_off), attempts > 1 && `It took ${attempts} attempts.`, usage_estimated && ESTIMATED];
  const notes = said.filter(Boolean).map((text) => h("p.note", prose(text)));
  const parts = Object.entries({ Input: input, Output: output })
    .filter(([, value]) => value != null)
    .map(([label, value]) => h("", h("h3", label), h("pre.code", { tabindex: "0" }, readable(value))));
  return [notes, parts.length > 0 && h(".pair", parts)];
}

/** In the order of starting, but with the steps inside another directly under it. */
function nested(steps) {
  const paths = new Set(steps.map(({ path }) => path));
  const outerOf = ({ path }) => [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index)).findLast((outer) => paths.has(outer)) ?? "";
  const inside = Map.groupBy(steps, outerOf);
  const under = (outer, depth) =>
    (inside.get(outer) ?? []).flatMap((step) => [{ step, depth, name: step.path.slice(outer ? outer.length + 1 : 0) }, ...under(step.path, depth + 1)]);
  return under("", 0);
}
