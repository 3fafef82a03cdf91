// A sweep as one thing: each job's variables, beside the last figures that it measured.

import { call } from "../core/api.js";
import { downloadCsv } from "../core/csv.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, counted, date, duration, metric, sentence } from "../core/format.js";
import { href } from "../core/place.js";
import { session } from "../core/session.js";
import { SERIES } from "../map/job-colours.js";
import { lineChart } from "../ui/line-chart.js";
import { card, facts, heading, isOpen, jobLink, jobLinks, JOB_STATES, stateCounts, status } from "../ui/parts.js";
import { sorted, sortedTable } from "../ui/sorted-table.js";
import { cancelButton } from "./job-cancelling.js";

const MOST_METRICS = 64;
const LONGEST_VALUE = 200;
const LONGEST_LABEL = 40;

export function sweepPage(id) {
  const feed = new Feed((before) => load(id, before), { isFinal: ({ jobs }) => jobs.every((job) => job.is_settled) });
  const save = h("button", { onclick: () => saveSheet(feed.data) }, "Download CSV");
  const jobs = ({ jobs }) => sortedTable(columnsOf(jobs), jobs, { keyOf: (job) => job.id, redraw: () => feed.redraw() });
  return [
    feed.show((sweep) => top(sweep, feed)),
    lossesCard(id, feed),
    feed.showIfAny((sweep) => card({ title: "Its jobs", basis: "measured", aside: save }, jobs(sweep))),
  ];
}

/** A job that has ended stays as it is, so only the others are asked for again. */
async function load(id, before) {
  const fresh = await call("sweep", { id, numbers: before?.jobs.filter((job) => !job.is_settled).map((job) => job.number) });
  const news = new Map(fresh.jobs.map((job) => [job.number, job]));
  return before ? { ...fresh, jobs: before.jobs.map((job) => ({ ...job, ...news.get(job.number) })) } : fresh;
}

function top(sweep, feed) {
  return [
    heading(sweep.name, {
      back: { label: "Sweeps", href: href(["jobs"], { view: "sweeps" }) },
      beside: stateCounts(sweep.states),
      lead: `${sweep.id} · ${counted(sweep.size, "job")} · ${sweep.tenant} · submitted by ${sweep.owner} on ${date(sweep.submit_unix_s)}`,
      actions: sweep.jobs.some(({ state }) => isOpen(state)) && session.manages(sweep) && cancelButton("sweep", sweep, feed),
    }),
    waitsCard(sweep),
  ];
}

function waitsCard({ after, first_wait: wait }) {
  const pairs = [["It starts after", jobLinks(after, 12)], ["The next to start", wait && [jobLink(wait.id), ". ", prose(sentence(wait.why))]]];
  return pairs.some(([, value]) => value) && card({ title: "What it waits for" }, facts(pairs));
}

const own = (values, name) => (Object.hasOwn(values, name) ? values[name] : null);
const variableNames = (jobs) => Object.keys(jobs[0].variables);
const metricNames = (jobs) => [...new Set(jobs.flatMap((job) => Object.keys(job.metrics)))].sort();
/** As text, 1e-3 would come after 0.1. */
const numberOrText = (text) => (text.trim() && Number.isFinite(+text) ? +text : text);

function columnsOf(jobs) {
  const variable = (name) => ({
    key: `variable:${name}`,
    label: name,
    value: (job) => numberOrText(job.variables[name]),
    cell: (job) => h("code.value", { title: job.variables[name].slice(0, LONGEST_VALUE) }, job.variables[name].slice(0, LONGEST_VALUE)),
  });
  const measured = (name) => ({ key: `metric:${name}`, label: name, kind: "number", value: (job) => own(job.metrics, name), cell: (job) => metric(own(job.metrics, name)) });
  const hasNote = (job) => job.reason !== "" && job.state !== "succeeded";
  return [
    { key: "job", label: "Job", value: (job) => job.number, cell: (job) => jobLink(job.id) },
    { key: "state", label: "State", value: (job) => JOB_STATES.indexOf(job.state), cell: (job) => status(job.state) },
    ...variableNames(jobs).map(variable),
    ...metricNames(jobs).slice(0, MOST_METRICS).map(measured),
    jobs.some((job) => job.step != null) && { key: "step", label: "Step", kind: "number", value: (job) => job.step, cell: (job) => count(job.step) },
    { key: "took", label: "Took", kind: "number", value: (job) => job.took_s, cell: (job) => duration(job.took_s) },
    jobs.some(hasNote) && { label: "Note", kind: "remark", cell: (job) => hasNote(job) && h(job.state === "failed" ? "span.problem" : "small", prose(sentence(job.reason.split(/(?<=\.) /)[0]))) },
  ].filter(Boolean);
}

/** Of the first jobs in the table's order, so that sorting chooses which. */
function lossesCard(id, sweepFeed) {
  const withLoss = () => (sweepFeed.data ? sorted(columnsOf(sweepFeed.data.jobs), sweepFeed.data.jobs).filter((job) => "loss" in job.metrics) : []);
  let [chosen, total, askedFor] = [[], 0, "[]"];
  const feed = new Feed(async () => (chosen.length ? call("sweep", { id, numbers: chosen.map((job) => job.number), with_losses: true }) : { jobs: [] }), { isFinal: () => true });
  sweepFeed.watch(() => {
    const all = withLoss();
    [chosen, total] = [all.slice(0, SERIES), all.length];
    const key = JSON.stringify(chosen.map((job) => [job.number, job.step, job.metrics.loss]));
    if (key === askedFor) return feed.redraw();
    askedFor = key;
    feed.refresh();
  });
  return feed.showIfAny(({ jobs }) => {
    const series = jobs.filter((job) => job.losses.length).map((job, index) => ({ label: labelOf(job.id, sweepFeed.data), colour: `series-${index}`, points: job.losses }));
    const aside = total > series.length && `The first ${series.length} of ${count(total)}, in the table's order`;
    return series.length > 0 && card({ title: "Loss", basis: "measured", aside }, lineChart(series, { title: "Loss" }));
  });
}

function labelOf(id, sweep) {
  const variables = Object.entries(sweep?.jobs.find((job) => job.id === id).variables ?? {});
  const label = [id, ...variables.map(([name, value]) => `${name}=${value}`)].join(" ");
  return label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL)}…` : label;
}

function saveSheet({ id, jobs }) {
  const [variables, metrics] = [variableNames(jobs), metricNames(jobs)];
  const row = (job) => [job.id, job.state, ...variables.map((name) => job.variables[name]), ...metrics.map((name) => own(job.metrics, name))];
  downloadCsv(`${id}.csv`, ["id", "state", ...variables, ...metrics], sorted(columnsOf(jobs), jobs).map(row));
}
