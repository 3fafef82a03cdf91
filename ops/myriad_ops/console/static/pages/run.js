import { call } from "../core/api.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, date, duration, money, readable, seconds } from "../core/format.js";
import { href } from "../core/place.js";
import { session } from "../core/session.js";
import { ask, field } from "../ui/dialog.js";
import { workflowGraph } from "../ui/graph.js";
import { card, heading, status, tile } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { tokensOf, tookS } from "./apps.js";
import { cutOffNotice, trace } from "./run-trace.js";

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
    h(".pair", input(run), output(run)),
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
    lead: [`Started ${date(run.start_unix_s)} by ${run.started_by}`, run.state !== "waiting" && run.reason && [h("br"), prose(run.reason)]],
    actions: session.mayChange && !hasEnded(run) && h("button", { onclick: cancel }, "Cancel run"),
  });
}

// The page may move on to the next question under the pointer, so the dialog repeats all of it.
function approval(run, step, feed) {
  const details = () => step.input != null && h("pre.code", { tabindex: "0" }, readable(step.input));
  const decide = (verb) =>
    ask({
      title: `${verb} ${step.path}?`,
      text: step.reason,
      fields: [details(), field("Comment", h("textarea", { name: "comment", rows: 2, autofocus: true }), "Optional. It is kept with the run.")],
      verb,
      isDangerous: verb === "Reject",
      act: ({ comment }) => call("DecideStep", { id: run.id, step: step.path, approve: verb === "Approve", comment }).then(() => feed.refresh()),
    });
  const button = (kind, verb) => h(kind, { onclick: (event) => event.detail > 1 || decide(verb) }, verb);
  const buttons = h(".buttons", { "data-key": step.path }, button("button", "Reject"), button("button.primary", "Approve"));
  return card({ title: `${step.path} waits for a person`, aside: session.mayChange && buttons }, h("p.large.lines", step.reason), details());
}

function tiles(run) {
  const { input_tokens = 0, output_tokens = 0, cpu_s = 0, cost } = run.usage ?? {};
  const basis = run.usage_estimated ? "Partly estimated" : "Measured";
  return h(
    ".tiles",
    tile("Took", duration(tookS(run)), hasEnded(run) ? "Measured, in wall time" : "It has not ended"),
    tile("Tokens", count(tokensOf(run)), `${basis}: ${count(input_tokens)} in, ${count(output_tokens)} out`),
    tile("Cost", money(cost), cost === undefined ? "No priced model has answered" : "At its models' prices"),
    tile("Processor time", seconds(cpu_s), "Measured, of models served here"),
  );
}

function blockStates(steps) {
  // A step inside a map has its item's number in its path, which its block's name lacks.
  const byBlock = Map.groupBy(steps, ({ path }) => path.replace(/\/\d+(?=\/)/g, ""));
  return (name) => GRAVEST_FIRST.find((state) => byBlock.get(name)?.some((step) => step.state === state));
}

function input({ inputs }) {
  const given = Object.entries(inputs ?? {}).map(([name, value]) => h("", h("h3", name), h("pre.code", { tabindex: "0" }, readable(value))));
  return card({ title: "Input" }, given.length ? given : empty("apps", "It was given none"));
}

function output({ text, citations, state, cut_off }) {
  const citation = ({ number, source, place, text }) => h("details", h("summary", `[${number}] ${source}`, place && `, ${place}`), h("p.note.lines", text));
  const content = text ? h("pre.code", { tabindex: "0" }, text) : empty("apps", ["running", "waiting"].includes(state) ? "None yet" : "It gave none");
  return card({ title: "Output" }, content, cut_off && h("p.note", cutOffNotice(cut_off)), citations.filter(({ cited }) => cited).map(citation));
}
