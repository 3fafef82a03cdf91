// One real node: its devices, its health and what runs on it.

import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { bytes, count, date, percent, watts, words } from "../core/format.js";
import { href } from "../core/place.js";
import { session } from "../core/session.js";
import { swatch } from "../ui/bars.js";
import { basisBadge, card, heading, jobLink, named, status, tile } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { table } from "../ui/table.js";
import { nodeState, nodeStatuses, USES } from "./nodes.js";

// A node with more has cores for chips, and a row for each would say nothing.
const MOST_DEVICES_LISTED = 32;

export function nodePage(query, pool, name) {
  const feed = new Feed(() => load(pool, name));
  const back = { label: pool, href: href(["nodes", pool]) };
  return feed.show(({ node, readings }) => {
    if (!node) return [heading(name, { back }), h(".card", empty("warning", "The cluster has no such node"))];
    const [target, known] = [`${pool}/${name}`, nodeStatuses().get(`${pool}/${name}`)];
    return [
      heading(name, {
        back,
        beside: [nodeState(node, known), basisBadge("real")],
        lead: [known?.address, node.switch && `Under ${node.switch}`].filter(Boolean).join(" · "),
        actions: session.isAdmin && h("a.button", { href: href(["alarms"], { target }) }, "Diagnose"),
      }),
      h(".tiles", tile("Chips free", count(node.uses.free ?? 0), `Of ${count(node.chips)}`), tile("Cores", count(node.cpus)), tile("Memory", bytes(node.memory_bytes))),
      node.alarms.length > 0 && alarmsCard(node),
      node.holds.length > 0 && holdsCard(node),
      jobsCard(node),
      node.chips <= MOST_DEVICES_LISTED && devicesCard(node, readings),
    ];
  });
}

/** The node may leave its pool between the two calls, and may come back. */
async function load(pool, name) {
  const [node] = (await call("node-rows", { pool, name })).rows;
  const noReport = (error) => (error.status === 400 ? null : Promise.reject(error));
  const inspected = node && session.isAdmin && (await call("InspectHardware", { target: `${pool}/${name}` }).catch(noReport));
  return { node, readings: inspected?.report?.Processors ?? [] };
}

function alarmsCard({ alarms }) {
  const columns = { Severity: (alarm) => status(alarm.severity), Part: (alarm) => alarm.origin, "~Alarm": (alarm) => alarm.message };
  return card({ title: "Alarms" }, table(columns, alarms));
}

function holdsCard({ holds }) {
  const columns = {
    "~Hold": (hold) => named(h("b", hold.id), hold.note),
    Mode: (hold) => words(hold.mode),
    ">Chips": (hold) => count(hold.chips),
    Start: (hold) => date(hold.start_unix_s),
    End: (hold) => (hold.end_unix_s ? date(hold.end_unix_s) : "When it is lifted"),
  };
  return card({ title: "Holds" }, table(columns, holds, (hold) => hold.id));
}

function jobsCard({ jobs, uses }) {
  const columns = {
    Job: (job) => named(jobLink(job.id, job.name), job.name !== job.id && job.id),
    State: (job) => (["running", "recovering"].includes(job.state) ? status(job.state) : status("waiting", "Stopping")),
    Tenant: session.leads && ((job) => job.tenant),
    Owner: (job) => named(job.owner),
    ">Chips": (job) => (job.chip_part < 1 ? `${percent(job.chip_part)} of one` : count(job.slots.length)),
  };
  const others = ["other", "occupied"].filter((use) => uses[use]).map((use) => h("p.note", `${USES[use].label} hold ${count(uses[use])} of its chips.`));
  return card({ title: "Jobs on it" }, jobs.length ? table(columns, jobs) : !others.length && empty("jobs", "Nothing runs here"), others);
}

/** Only what the node itself has reported is shown: a column that no device fills is left out. */
function devicesCard({ cards, jobs }, readings) {
  const read = (valueOf, format = (value) => value) =>
    readings.some((each) => valueOf(each) != null) &&
    ((_, slot) => (readings[slot] && valueOf(readings[slot]) != null ? format(valueOf(readings[slot]), readings[slot]) : null));
  function user(use, slot) {
    const holders = jobs.filter((job) => job.slots.includes(slot)).map((job) => h("", jobLink(job.id, job.name)));
    return h(".entry", swatch(USES[use].colour), holders.length ? h(".named", holders) : USES[use].label);
  }
  const columns = {
    Device: (_, slot) => named([h("b", `card-${slot}`), readings[slot] && ` ${readings[slot].Model}`], readings[slot]?.Oem.Device),
    Use: user,
    Health: read(({ Status }) => (Status.Health === "Unknown" ? null : Status.Health), (health) => status(health)),
    ">Busy": read(({ Metrics }) => Metrics.BandwidthPercent, (busy) => percent(busy / 100)),
    ">Memory": read(({ Oem }) => Oem.MemoryUsedBytes, (used, { Oem }) => `${bytes(used)} of ${bytes(Oem.MemoryBytes)}`),
    ">Power": read(({ EnvironmentMetrics }) => EnvironmentMetrics.PowerWatts.Reading, watts),
    ">Temperature": read(({ EnvironmentMetrics }) => EnvironmentMetrics.TemperatureCelsius.Reading, (celsius) => `${count(celsius)} °C`),
    ">Errors corrected": read(({ Oem }) => Oem.CorrectableErrorCount, count),
  };
  return card({ title: "Devices", basis: readings.length > 0 && "measured" }, table(columns, cards));
}
