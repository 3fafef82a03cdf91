import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, date, duration, money, percent, seconds } from "../core/format.js";
import { href } from "../core/place.js";
import { session } from "../core/session.js";
import { ask, field } from "../ui/dialog.js";
import { workflowGraph } from "../ui/graph.js";
import { card, heading, status, tile } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { readable, tokensOf, tookS } from "./apps.js";

// Of a block that ran many times, the graph shows the first of these that any time has.
const GRAVEST_FIRST = ["failed", "rejected", "waiting", "running", "cancelled", "succeeded", "skipped"];

const hasEnded = (run) => run.end_unix_s !== undefined;

export function runPage({ tenant }, appName, id) {
  const feed = new Feed((before) => load(id, before?.app), { isFinal: ({ run }) => hasEnded(run) });
  return feed.show(({ run, app }) => [
    top(run, tenant, feed),
    h(".region", run.steps.filter(({ type, state }) => type === "approval" && state === "waiting").map((step) => approval(run, step, feed))),
    tiles(run),
    card({ title: "Workflow", aside: `Version ${run.version}` }, workflowGraph(app.blocks, blockStates(run.steps))),
    card({ title: "Trace", basis: "measured" }, trace(run)),
    h(".pair", card({ title: "Input" }, h("pre.code", readable(run.inputs_json))), output(run)),
  ]);
}

async function load(id, app) {
  const run = await call("GetRun", { id });
  return { run, app: app ?? (await call("GetApp", { name: run.app, tenant: run.tenant, version: run.version })) };
}

function top(run, tenant, feed) {
  const cancel = () =>
    ask({ title: `Cancel ${run.id}?`, text: "Its steps will stop. This cannot be undone.", verb: "Cancel the run", isDangerous: true, act: () => call("CancelRun", { id: run.id }).then(() => feed.refresh()) });
  return heading(run.id, {
    back: { label: run.app, href: href(["apps", run.app], { tenant }) },
    beside: status(run.state),
    lead: [`Started ${date(run.start_unix_s)} by ${run.started_by}`, run.state !== "waiting" && run.reason && [h("br"), run.reason]],
    actions: session.mayChange && !hasEnded(run) && h("button", { onclick: cancel }, "Cancel run"),
  });
}

function approval(run, step, feed) {
  const decide = (verb) =>
    ask({
      title: `${verb} ${step.path}?`,
      text: step.reason,
      fields: field("Comment", h("textarea", { name: "comment", rows: 2 }), "Optional. It is kept with the run."),
      verb,
      isDangerous: verb === "Reject",
      act: ({ comment }) => call("DecideStep", { id: run.id, step: step.path, approve: verb === "Approve", comment }).then(() => feed.refresh()),
    });
  const buttons = h(".buttons", h("button", { onclick: () => decide("Reject") }, "Reject"), h("button.primary", { onclick: () => decide("Approve") }, "Approve"));
  return card({ title: `${step.path} waits for a person`, aside: session.mayChange && buttons }, h("p.large.lines", step.reason));
}

function tiles(run) {
  const { input_tokens = 0, output_tokens = 0, cpu_s = 0, cost } = run.usage ?? {};
  return h(
    ".tiles",
    tile("Took", duration(tookS(run)), hasEnded(run) ? "Measured, in wall time" : "It has not ended"),
    tile("Tokens", count(tokensOf(run)), `${count(input_tokens)} in, ${count(output_tokens)} out`),
    tile("Cost", money(cost), cost === undefined ? "No model in it has a price" : "At its models' prices"),
    tile("Processor time", seconds(cpu_s), "Measured, of models served here"),
  );
}

function blockStates(steps) {
  // A step inside a map has its item's number in its path, which its block's name lacks.
  const blockOf = (path) => path.replace(/\/\d+(?=\/|$)|\[\d+\]/g, "");
  return (name) => GRAVEST_FIRST.find((state) => steps.some((step) => step.state === state && blockOf(step.path) === name));
}

function trace(run) {
  if (!run.steps.length) return empty("apps", "No step has started");
  const lastS = Math.max(...run.steps.map((step) => step.end_unix_s ?? step.start_unix_s));
  const endS = run.end_unix_s ?? lastS + (lastS - run.start_unix_s) / 5 + 0.001;
  const share = (unixS) => (unixS - run.start_unix_s) / (endS - run.start_unix_s || 1);
  const paths = new Set(run.steps.map(({ path }) => path));
  const row = (step) => {
    const outers = [...step.path.matchAll(/\//g)].map(({ index }) => step.path.slice(0, index)).filter((path) => paths.has(path));
    const [from, to] = [share(step.start_unix_s), share(step.end_unix_s ?? endS)];
    const part = (label, json) => json && h("", h("h3", label), h("pre.code", readable(json)));
    const summary = h(
      "summary",
      h("span", { style: { paddingLeft: `${outers.length}em` } }, h("b", step.path.slice(outers.length && outers.at(-1).length + 1)), h("small", ` ${step.type}`)),
      h("span", status(step.state)),
      h("span.lane", h(`i.${step.state}`, { style: { left: percent(from, 2), width: percent(to - from, 2) } })),
      [duration(tookS(step)), count(tokensOf(step) || null), money(step.usage?.cost)].map((text) => h("span.number", text)),
    );
    const notes = [step.reason, step.attempts > 1 && `It took ${step.attempts} attempts.`].filter(Boolean).map((text) => h("p.note", text));
    return h("details", { "data-key": step.path }, summary, notes, h(".pair", part("Input", step.input_json), part("Output", step.output_json)));
  };
  const head = h("header", h("span", "Step"), h("span", "State"), h("span"), ["Time", "Tokens", "Cost"].map((name) => h("span.number", name)));
  return h(".scroll", h(".trace", head, run.steps.map(row)));
}

function output({ text, citations, state }) {
  const citation = ({ number, source, place, text }) => h("details", h("summary", `[${number}] ${source}`, place && `, ${place}`), h("p.note.lines", text));
  const content = text ? h("pre.code", text) : empty("apps", ["running", "waiting"].includes(state) ? "None yet" : "It gave none");
  return card({ title: "Output" }, content, citations.filter(({ cited }) => cited).map(citation));
}
