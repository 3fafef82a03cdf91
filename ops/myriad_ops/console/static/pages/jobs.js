import { call } from "../core/api.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { ago, count, duration, sentence, words } from "../core/format.js";
import { session } from "../core/session.js";
import { meter } from "../ui/bars.js";
import { chip, filter, heading, jobLink, named, status, tabs, tenantFilter } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";

const STATES = ["pending", "running", "recovering", "succeeded", "failed", "cancelled", "rejected"];
const NOTHING = { waiting: "Nothing is waiting", running: "Nothing is running", all: "No jobs" };

export function jobsPage({ tenant, state, page }) {
  const [view, links] = tabs({ waiting: "Queue", running: "Running", all: "History" });
  const feed = new Feed(() => call("job-rows", { view, tenant, state: state || undefined, after: page }));
  const states = filter("state", "State", [["", "Any state"], ...STATES.map((each) => [each, words(each)])]);
  return [
    heading("Jobs", {
      lead: `${view === "all" ? "Newest" : "Oldest"} first. Times are cluster time.`,
      actions: [view === "all" && states, tenantFilter({ everyone: true })],
    }),
    links,
    h(".card", feed.show((found) => listed(view, found))),
  ];
}

function listed(view, { rows, total, skipped, next, time_s }) {
  if (!rows.length) return [empty("jobs", NOTHING[view], "To start a job:", "myriad submit job.yaml"), pager(null)];
  const columns = {
    Job: (job) => named(jobLink(job.id, job.name), `${job.id} · ${job.is_real ? "real" : "simulated"} ${job.kind}`),
    Tenant: session.isAdmin && ((job) => job.tenant),
    ">Chips": (job) => count(job.chips),
    ...COLUMNS[view](time_s),
  };
  const note = total && `${count(skipped + 1)}–${count(skipped + rows.length)} of ${count(total)}`;
  return [table(columns, rows, (job) => job.id), pager(next, note)];
}

const COLUMNS = {
  waiting: (nowS) => ({
    ">Priority": (job) => job.priority,
    ">Age": (job) => duration(nowS - job.submit_s),
    Cause: (job) => (job.refusal ? chip(words(job.refusal.cause)) : status(job.state)),
    "~Why it waits": ({ refusal, reason }) => named(sentence(refusal?.message ?? (reason || "It is being placed.")), refusal?.suggestion && prose(refusal.suggestion)),
  }),
  running: (nowS) => ({
    Pool: (job) => job.pools.join(" + "),
    ">Priority": (job) => job.priority,
    ">Started": (job) => ago(job.start_s, nowS),
    Progress: (job) => (hasEnd(job) ? meter(job.progress) : "Until stopped"),
  }),
  all: (nowS) => ({
    State: (job) => status(job.state),
    ">Submitted": (job) => ago(job.submit_s, nowS),
    ">Took": (job) => (job.start_s === null || job.end_s === null ? null : duration(job.end_s - job.start_s)),
    "~Note": (job) => h("small", prose(sentence(job.refusal?.message ?? job.reason))),
  }),
};

/** Whether its progress means anything. */
export const hasEnd = (job) => !["serve", "command"].includes(job.kind) || job.progress > 0;
