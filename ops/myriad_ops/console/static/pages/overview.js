import { call } from "../core/api.js";
import { cluster, isAllReal } from "../core/cluster.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { ago, bytes, count, counted, elapsed, figure, percent, sentence, sum } from "../core/format.js";
import { href } from "../core/place.js";
import { session } from "../core/session.js";
import { jobsWaiting } from "../core/tenants.js";
import { clusterMap } from "../map/cluster-map.js";
import { bar, meter } from "../ui/bars.js";
import { hardwareBadge } from "../ui/hardware-badge.js";
import { card, heading, jobLink, jobLinks, named, status, tile } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { table } from "../ui/table.js";
import { budgetsCard } from "./budgets.js";
import { hasEnd } from "./jobs.js";
import { quotaTable } from "./people.js";
import { reservationsCard } from "./reservations.js";

const ROWS = 5;
const EVERY_MS = 4000;

export function overviewPage(query) {
  const more = (label, section) => h("a", { href: href([section]) }, label);
  const queue = new Feed(() => call("job-rows", { view: "waiting", size: ROWS }), { everyMs: EVERY_MS });
  const second = session.isAdmin
    ? card({ title: "Active alarms", aside: more("All alarms", "alarms") }, new Feed(() => call("alarms"), { everyMs: EVERY_MS }).show(alarms))
    : card({ title: "Your quota", aside: more("People", "people") }, cluster().show(({ tenants }) => quotaTable(tenants)));
  return [
    heading("Overview", { beside: hardwareBadge({ suffix: " hardware" }) }),
    cluster().show(tiles),
    budgetsCard({ isBrief: true }),
    clusterMap(query),
    ownJobsCard(),
    h(".pair", card({ title: "Waiting longest", aside: more("The queue", "jobs") }, queue.show(waiting)), second),
    reservationsCard(),
    cluster().showIfAny(hosts),
  ];
}

function tiles({ chips, chips_free, pools, spec, tenants, jobs_running, jobs_waiting }) {
  const total = (name) => sum(pools, (pool) => pool[name]);
  const [leased, out] = [total("chips_leased"), total("chips_out_of_service")];
  const own = `${count(jobsWaiting(tenants))} of them your tenant's`;
  return h(
    ".tiles",
    tile("Chips in use", percent(leased / (chips || 1)), `${count(leased)} of ${count(chips)}`, bar([{ label: "In use", value: leased, colour: "accent" }], chips)),
    tile("Chips free", count(chips_free), isAllReal() ? `Among ${counted(sum(spec.pools, (pool) => pool.nodes.length), "node")}` : `${count(total("domains_free"))} of ${counted(total("domains"), "domain")} free`),
    total("chips_occupied") > 0 && tile("Slurm's other jobs", count(total("chips_occupied")), "Chips that they hold"),
    tile("Out of service", count(out), out ? "Chips down or held back" : "No idle chip is down or held"),
    tile("Jobs running", count(jobs_running), session.isAdmin ? `In ${counted(pools.length, "pool")}` : "Of all tenants"),
    tile("Jobs waiting", count(jobs_waiting), jobs_waiting ? (session.isAdmin ? "Pending or recovering" : own) : "The queue is empty"),
  );
}

function ownJobsCard() {
  const owner = session.caller.user;
  const feed = new Feed(() => Promise.all(["running", "waiting"].map((view) => call("job-rows", { view, owner, size: ROWS }))), { everyMs: EVERY_MS });
  const columns = {
    Job: (job) => named(jobLink(job.id, job.name), job.name !== job.id && job.id),
    State: (job) => status(job.state),
    ">Chips": (job) => count(job.chips),
    "~Now": (job) => (job.state !== "running" ? prose(sentence(job.refusal?.message ?? job.reason)) : hasEnd(job) ? meter(job.progress) : `On ${job.pools.join(" + ")}`),
  };
  return feed.showIfAny(([running, waiting]) => {
    const all = (view, { total }) => total > 0 && h("a", { href: href(["jobs"], { view, owner }) }, `${count(total)} ${view}`);
    const rows = [...running.rows, ...waiting.rows].slice(0, ROWS);
    return rows.length > 0 && card({ title: "My jobs", aside: [all("running", running), all("waiting", waiting)] }, table(columns, rows, (job) => job.id));
  });
}

/** The machines that run the real jobs of simulated pools. */
function hosts(cluster) {
  const nodes = cluster.nodes.filter(({ pool }) => !pool);
  const free = (left, all, format = figure) => (all ? `${format(left)} of ${format(all)}` : null);
  const columns = {
    Node: (node) => named(h("b", node.name), node.address),
    State: (node) => status(node.state),
    ">Free cores": (node) => free(node.cpus_free, node.cpus),
    ">Free memory": (node) => free(node.memory_free_bytes, node.memory_bytes, bytes),
    ">Free GPUs": (node) => free(node.gpus_free, node.gpus),
  };
  return nodes.length > 0 && card({ title: "Nodes for real jobs", basis: "real" }, table(columns, nodes, (node) => node.name));
}

function waiting({ rows }) {
  if (!rows.length) return empty("check", "Nothing is waiting", "To start a job:", "myriad submit job.yaml");
  const columns = {
    "~Job": (job) => named(jobLink(job.id, job.name), [job.name !== job.id && `${job.id} · `, prose(sentence(job.refusal?.message ?? job.reason))]),
    ">Chips": (job) => count(job.chips),
    ">Waited": (job) => elapsed(job.waited_s / job.clock_speed),
  };
  return table(columns, rows, (job) => job.id);
}

function alarms({ active, time_s }) {
  if (!active.length) return empty("check", "No alarms", "No tray or cabinet reports a fault.");
  const columns = {
    "~Alarm": (alarm) => named(h("a", { href: href(["alarms"], { target: alarm.source }) }, alarm.origin), [alarm.message, alarm.others > 0 && `, and ${alarm.others} more like it`]),
    "Jobs hit": (alarm) => jobLinks(alarm.jobs),
    Severity: (alarm) => status(alarm.severity),
    ">Raised": (alarm) => ago(alarm.time_s, time_s),
  };
  // One leak raises the same alarm on every tray of its cabinet.
  const alike = [...Map.groupBy(active, (alarm) => alarm.message).values()];
  const asOne = (same) => ({ ...same[0], others: same.length - 1, jobs: [...new Set(same.flatMap((alarm) => alarm.jobs))] });
  return table(columns, alike.slice(0, ROWS).map(asOne));
}
