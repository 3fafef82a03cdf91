// The nodes of real pools: all of them, or those of one pool.

import { call } from "../core/api.js";
import { cluster, realPools } from "../core/cluster.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { bytes, count, counted, elapsed, sentence } from "../core/format.js";
import { href } from "../core/place.js";
import { session } from "../core/session.js";
import { bar, legend } from "../ui/bars.js";
import { basisBadge, card, filter, heading, jobLink, named, searchForm, status } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, rowRange, table } from "../ui/table.js";
import { observationsCard } from "./observations.js";

const EVERY_MS = 4000;
const JOBS_IN_A_ROW = 4;
const JOBS_IN_SLURM = 20;
const DRIVERS = { ray: "Machines that have joined", slurm: "Slurm's nodes" };

export const USES = {
  job: { label: "In use", colour: "accent" },
  other: { label: "Other tenants", colour: "other" },
  occupied: { label: "Slurm's other jobs", colour: "occupied" },
  reserved: { label: "Reserved", colour: "reserved" },
  out: { label: "Out of service", colour: "out" },
  free: { label: "Free", colour: "free" },
};

export function nodesPage({ q, show, page, tenant }, pool) {
  const feed = new Feed(() => call("node-rows", { pool, search: q, only_out_of_service: show === "out", after: page }), { everyMs: EVERY_MS });
  const actions = [searchForm("Search nodes", "A node's name", q), filter("show", "Show", [["", "All nodes"], ["out", "With chips out of service"]])];
  return [
    heading(pool ?? "Nodes", { back: pool && { label: "Nodes", href: href(["nodes"]) }, beside: basisBadge("real"), actions }),
    cluster().show(() => poolsCard(realPools().filter(({ name }) => !pool || name === pool), pool)),
    card({ title: "Nodes" }, feed.show((found) => listed(found, Boolean(q || show)))),
    pool && [slurmCard(pool), observationsCard(pool, tenant)],
  ];
}

function poolsCard(pools, wanted) {
  if (!pools.length) return h(".card", empty("nodes", wanted ? "There is no such real pool" : "Every pool is simulated", "A pool whose driver is ray or slurm has real nodes."));
  const any = (name) => pools.some((pool) => pool[name] > 0) && ((pool) => count(pool[name]));
  const nodeCount = ({ name }) => cluster().data.spec.pools.find((each) => each.name === name).nodes.length;
  const columns = {
    Pool: (pool) => named(h("a", { href: href(["nodes", pool.name]) }, pool.name), [DRIVERS[pool.driver], pool.partition && `, in partition ${pool.partition}`]),
    System: (pool) => pool.system,
    ">Nodes": (pool) => count(nodeCount(pool)),
    ">Chips": (pool) => count(pool.chips),
    ">Free": (pool) => count(pool.chips_free),
    ">In use": (pool) => count(pool.chips_leased),
    ">Slurm's other jobs": any("chips_occupied"),
    ">Reserved": any("chips_reserved"),
    ">Out of service": (pool) => count(pool.chips_out_of_service),
  };
  return card({ title: wanted ? "The pool" : "Real pools" }, table(columns, pools, (pool) => pool.name));
}

/** What `myriad status` tells admins of each node, by `POOL/NAME`. Others get none. */
export function nodeStatuses() {
  return new Map(cluster().data?.nodes.map((node) => [`${node.pool}/${node.name}`, node]));
}

export function nodeState({ chips, chips_out }, known) {
  if (known) return status(known.state);
  if (!chips_out) return status("up", "In service");
  return status("held", chips_out < chips ? `${count(chips_out)} of ${count(chips)} out of service` : "Out of service");
}

function listed({ rows, total, skipped, next, hints }, isFiltered) {
  const notes = hints.map((hint) => h("p.note", prose(hint)));
  if (!rows.length) return [empty("nodes", isFiltered ? "No node matches" : "No nodes"), notes, pager(null)];
  const statuses = nodeStatuses();
  const known = (node) => statuses.get(`${node.pool}/${node.name}`);
  const parts = (node) => Object.entries(USES).map(([use, part]) => ({ ...part, value: node.uses[use] ?? 0 }));
  const alarm = ({ alarms }) => alarms.length > 0 && h("small.remark", alarms[0].message, alarms.length > 1 && `, and ${counted(alarms.length - 1, "more alarm")}`);
  const columns = {
    Node: (node) => named(h("a", { href: href(["nodes", node.pool, node.name]) }, node.name), [node.pool, known(node)?.address, node.switch].filter(Boolean).join(" · ")),
    State: (node) => [nodeState(node, known(node)), alarm(node)],
    "Free chips": (node) => h(".meter.wide", bar(parts(node)), h("span", `${count(node.uses.free ?? 0)} of ${count(node.chips)}`)),
    ">Cores": (node) => count(node.cpus),
    ">Memory": (node) => bytes(node.memory_bytes),
    [session.isAdmin ? "Jobs" : "Jobs that you may see"]: jobsOn,
  };
  const used = Object.entries(USES).filter(([use]) => rows.some((node) => node.uses[use]));
  return [legend(used.map(([, part]) => part)), table(columns, rows, (node) => `${node.pool}/${node.name}`), pager(next, rowRange(skipped, rows.length, total)), notes];
}

function jobsOn(node) {
  const jobs = [...new Map(node.jobs.map((job) => [job.id, job])).values()];
  const line = (job) => h("", jobLink(job.id, job.name), h("span.owner", ` ${job.owner}`));
  return jobs.length ? h(".named", jobs.slice(0, JOBS_IN_A_ROW).map(line), jobs.length > JOBS_IN_A_ROW && h("small", `${count(jobs.length - JOBS_IN_A_ROW)} more`)) : null;
}

function slurmCard(pool) {
  const isSlurm = () => realPools().some(({ name, driver }) => name === pool && driver === "slurm");
  const feed = new Feed(() => call("job-rows", { view: "waiting", queued_in: pool, size: JOBS_IN_SLURM }), { everyMs: EVERY_MS });
  const columns = {
    Job: (job) => named(jobLink(job.id, job.name), `${job.id} · ${job.owner}`),
    "Slurm's id": (job) => job.slurm?.id,
    "State there": (job) => job.slurm?.state && status(job.slurm.state),
    ">Chips": (job) => count(job.chips),
    ">Waited": (job) => elapsed(job.waited_s / job.clock_speed),
    "~Why it waits": (job) => job.refusal && prose(sentence(job.refusal.message)),
  };
  return feed.showIfAny(({ rows, total }) => {
    const aside = total > rows.length && h("a", { href: href(["jobs"]) }, `${count(total - rows.length)} more`);
    return isSlurm() && card({ title: "In Slurm's queue", aside }, rows.length ? table(columns, rows, (job) => job.id) : h("p.note", "No job waits there."));
  });
}
