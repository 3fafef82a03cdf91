import { call } from "../core/api.js";
import { realPools } from "../core/cluster.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { ago, count, date, elapsed, sentence, words } from "../core/format.js";
import { href, hrefWith } from "../core/place.js";
import { hardwareBadge } from "../ui/hardware-badge.js";
import { card, facts, heading, jobLinks, named, status, tabs } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";

const ACTIONS = { none: "None", restart_job: "Restart the job", drain: "Drain", take_out: "Take out" };
// Each diagnosis probes the chips and reads their sensors.
const DIAGNOSE_EVERY_MS = 4000;
const MOST_JOBS_IN_A_FINDING = 24;

export function alarmsPage({ target, page }) {
  const [view, links] = tabs({ active: "Active", log: "Log", holds: "Holds" });
  const feed = new Feed(() => (view === "holds" ? call("ListHolds", { page_token: page }) : call("alarms")));
  return [
    heading("Alarms", { lead: "What trays, cabinets and machines report. Alarms' ages are in cluster time." }),
    target && diagnosis(target),
    links,
    h(".card", feed.show({ active, log, holds }[view])),
  ];
}

function listed(alarms, nowS) {
  const columns = {
    Severity: ({ severity }) => status(severity === "OK" ? "cleared" : severity),
    "~Alarm": (alarm) => named(h("b", alarm.origin), alarm.message),
    ">Chips": (alarm) => count(alarm.chips),
    "Jobs hit": (alarm) => jobLinks(alarm.jobs),
    "Called for": (alarm) => ACTIONS[alarm.action],
    ">When": (alarm) => named(date(alarm.unix_s), ago(alarm.time_s, nowS)),
    ">": (alarm) => h("a", { href: hrefWith({ target: alarm.source }) }, "Diagnose"),
  };
  return table(columns, alarms);
}

function active({ active, active_count, time_s }) {
  if (!active.length) return empty("check", "No alarms", "No tray or cabinet reports a fault.");
  return [listed(active, time_s), active_count > active.length && h("p.note", `The gravest ${active.length} of ${count(active_count)}.`)];
}

function log({ log, time_s }) {
  if (!log.length) return empty("alarms", "Nothing has been logged");
  return [listed(log, time_s), h("p.note", "The newest entries. ", h("code", "myriad events"), " lists them all.")];
}

function holds({ holds, next_page_token }) {
  if (!holds.length) return empty("check", "No hardware is held", "To keep new jobs off a part:", "myriad cordon POOL/tray-3");
  const nowS = Date.now() / 1000;
  const when = (unixS) => named(date(unixS), unixS > nowS ? `In ${elapsed(unixS - nowS)}` : ago(unixS, nowS));
  const columns = {
    "~Hold": ({ id, spec }) => named(h("b", spec.targets.join(", ")), [id, spec.note && ` · ${spec.note}`]),
    Mode: (hold) => words(hold.spec.mode),
    ">Chips": (hold) => count(hold.chips),
    Start: (hold) => when(hold.start_unix_s),
    End: (hold) => (hold.end_s === undefined ? "When it is lifted" : when(hold.end_unix_s)),
    "Jobs still on it": (hold) => jobLinks(hold.running_jobs),
  };
  return [table(columns, holds, (hold) => hold.id), pager(next_page_token)];
}

function diagnosis(target) {
  const finding = ({ part, cause, evidence, advice, jobs, cleared }) =>
    h(
      ".finding",
      h("p.large", sentence(cause), " ", cleared && status("cleared")),
      facts([
        ["Part", part],
        ["Jobs hit", jobLinks(jobs, MOST_JOBS_IN_A_FINDING)],
        ["Evidence", evidence.map((line) => h("", line))],
        [cleared ? "Advice at the time" : "Advice", advice],
      ]),
    );
  const render = ({ findings, absence }) => {
    if (absence) return empty("warning", "The cluster has no such hardware", prose(absence));
    return findings.length ? findings.map(finding) : empty("check", "Nothing points to a fault here");
  };
  const [pool, node] = target.split("/");
  const isNode = node && realPools().some(({ name }) => name === pool);
  const aside = [isNode && h("a", { href: href(["nodes", pool, node]) }, "The node"), target.includes("/tray-") && h("a", { href: href([], { by: "health", tray: target }) }, "On the map"), h("a", { href: hrefWith({ target: null }) }, "Close")];
  return card({ title: `Diagnosis of ${target}`, basis: hardwareBadge({ isMeant: (name) => name === pool || !node }), aside }, new Feed(() => diagnose(target), { everyMs: DIAGNOSE_EVERY_MS }).show(render));
}

/** Hardware that has left the cluster may come back, so its absence does not end the feed. */
async function diagnose(subject) {
  try {
    return await call("Diagnose", { subject });
  } catch (error) {
    if (error.status !== 400) throw error;
    return { absence: error.message };
  }
}
